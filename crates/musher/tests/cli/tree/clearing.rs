//! Old tool output leaves the history before a summary is needed, and can be read again.

use super::{compaction::counted, *};

const WINDOW: &str = "providers.mock.models.scripted.context_window = 40000";

fn write_notes(scene: &Scene) {
    let lines = (1..=3000).map(|number| format!("line {number} of notes that go on for a while\n"));
    scene.project.write("notes.txt", String::from_iter(lines));
}

fn read_page(page: usize) -> Response {
    let arguments = json!({ "path": "notes.txt", "offset": page * 100 + 1, "limit": 100 });
    Response::default().and_reasoning("Next page.").and_call("read", arguments)
}

/// The path in the note that stands for the agent's first output.
fn reference(request: &Request) -> &str {
    let note = &request.results()[0].text;
    note[note.find("musher://").expect("it was cleared")..].trim_end_matches(']')
}

#[test]
fn outputs_are_cleared_in_batches_and_read_back_whole_also_by_another_process() {
    const PAGES: usize = 30;
    for api in Api::ALL {
        let scene = Scene::speaking(api, |request| {
            let response = match request.turn() {
                page @ ..PAGES => read_page(page),
                turn if turn == PAGES + 1 => {
                    Response::call("read", json!({ "path": reference(request) }))
                }
                _ => Response::text("done"),
            };
            counted(request, response)
        })
        .with(WINDOW);
        write_notes(&scene);
        assert_eq!(scene.run(0)["usage"]["requests"], PAGES + 1);
        scene.start(&["-c", "again"]).finish().expect_code(0);

        let requests = scene.server.requests();
        assert!(requests.iter().all(|it| it.body.len() / 4 < 32_000 && who(it) == "root"));
        let breaks = requests.windows(2).filter(|it| !it[1].messages.starts_with(&it[0].messages));
        assert!((1..=2).contains(&breaks.count()), "{api:?}");
        assert!(requests[1..=PAGES].iter().all(|it| it.last_result().text.contains("of notes")));
        assert_eq!(requests[PAGES + 2].last_result().text, requests[1].last_result().text);
        let shown = scene.musher(&["sessions", "show", &scene.session(), "--json"]).stdout;
        assert!(!shown.contains("Cleared to save room"));
    }
}

#[test]
fn only_a_fork_can_read_what_was_cleared_from_its_parents_history() {
    let mut path = String::new();
    let scene = Scene::new(move |request| {
        let is_fork = request.heard("You are its sub-agent");
        let response = match step(request) {
            ("root", page @ ..30) => read_page(page),
            ("root", 30) if !is_fork => {
                path = reference(request).into();
                delegate(
                    json!({ "tasks": [{ "goal": "fork", "fork": true }, { "goal": "other" }] }),
                )
            }
            ("root", 30) | ("other", 0) => {
                Response::call("read", json!({ "path": path, "offset": 2, "limit": 1 }))
            }
            _ => Response::text(&request.last_result().text),
        };
        counted(request, response)
    })
    .with(WINDOW);
    write_notes(&scene);
    let agents = &scene.run(0)["agents"];
    assert_eq!(text(&agents[0]["summary"]).trim(), "2\tline 2 of notes that go on for a while");
    assert_mentions(text(&agents[1]["summary"]), &["no such output"]);
}

#[test]
fn a_search_in_a_reference_is_pointed_to_read() {
    let scene = Scene::new(|request| match request.turn() {
        0 => Response::call("grep", json!({ "pattern": "a", "path": "musher://output/7" })),
        _ => Response::text("done"),
    });
    scene.run(0);
    assert_mentions(&scene.last_request("root").last_result().text, &["Only `read` takes it"]);
}
