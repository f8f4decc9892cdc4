use super::World;
use crate::lsp::{Findings, Place, Position, Question};

fn spots(findings: Result<Findings, String>) -> Vec<String> {
    let Ok(Findings::Spots(spots)) = findings else { panic!("{findings:?}") };
    let line = |spot: crate::lsp::Spot| {
        let name = spot.path.file_name().unwrap().display();
        format!("{name}:{} {}", spot.line, spot.label.unwrap_or_default()).trim().into()
    };
    spots.into_iter().map(line).collect()
}

#[tokio::test]
async fn every_form_of_location_and_symbol_becomes_a_spot() {
    let world = World::new("push");
    world.put("b.toy", "\ndef go\n");
    let source = world.put("a.toy", "first\n😀é go");
    let at = Position::after("first\n😀é ");
    let ask = async |question| spots(world.ask(&source, question).await);
    assert_eq!(ask(Question::Definition(at)).await, ["b.toy:2"]);
    assert_eq!(ask(Question::References(at)).await, ["a.toy:2", "b.toy:2"]);
    assert_eq!(ask(Question::Search("go".into())).await, ["b.toy:2 function go"]);
    let outline = ["a.toy:1 class Outer", "a.toy:2 method inner (in Outer)"];
    assert_eq!(ask(Question::Outline).await, outline);
}

#[tokio::test]
async fn an_open_file_that_changes_on_disk_is_read_from_there() {
    let world = World::new("push");
    world.ask(&world.put("b.toy", "def go"), Question::Outline).await.unwrap();
    world.put("b.toy", "\n\ndef go");
    let (source, at) = (world.put("a.toy", "go"), Position::after(""));
    assert_eq!(spots(world.ask(&source, Question::Definition(at)).await), ["b.toy:3"]);
}

#[tokio::test]
async fn a_server_gets_its_settings_and_keeps_few_files_open() {
    let world = World::new("pull");
    for number in 0..40 {
        world.ask(&world.put(&format!("{number}.toy"), "x"), Question::Outline).await.unwrap();
    }
    assert_eq!(world.fact(world.place(), "open").await, "16");
    assert_eq!(world.fact(world.place(), "setting").await, "from the settings");
}

#[tokio::test]
async fn a_workspace_has_one_server_and_a_session_only_so_many() {
    let world = World::new("pull");
    let at = |number: u8| Place { workspace: number.to_string().into(), ..world.place() };
    let first = world.fact(at(0), "instance").await;
    assert_eq!(world.fact(at(0), "instance").await, first);
    assert_ne!(world.fact(at(1), "instance").await, first);
    (2..8).for_each(|number| drop(world.server_at(at(number)).unwrap()));
    assert!(world.server_at(at(8)).is_err_and(|error| error.contains("8 servers")));
    world.servers.end_in(&at(1).workspace).await;
    assert!(world.server_at(at(8)).is_ok());
    assert_eq!(world.fact(at(0), "instance").await, first);
    assert!(world.has_processes());
    world.servers.close().await;
    assert!(!world.has_processes() && world.server_at(at(0)).is_err());
}
