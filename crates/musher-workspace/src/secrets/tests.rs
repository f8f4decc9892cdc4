use std::fs;

use musher_protocol::{Action, Mode, ToolOutcome};
use serde_json::{Value, json};

use crate::testing::{Project, utf16};

const KEY: &str = "made-up-3f9a1c77e2b04d58";
const DOTENV: &str = "PORT=3000\nNODE_ENV=development\nAPI_KEY=made-up-3f9a1c77e2b04d58\n\
    DATABASE_URL=postgres://app:made-up-pw@db/app\n";

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_string": old, "new_string": new})
}

async fn printed(project: &Project, command: &str) -> String {
    project.agent().in_mode(Mode::Yolo).output("bash", json!({"command": command})).await.text
}

#[tokio::test]
async fn a_file_shows_its_names_and_plain_values_and_commands_get_the_real_ones() {
    let project = Project::new();
    project.put(".env", DOTENV);
    let expected = "1\tPORT=3000\n2\tNODE_ENV=development\n3\tAPI_KEY=[secret:API_KEY]\n\
        4\tDATABASE_URL=postgres://app:[secret:DATABASE_URL]@db/app";
    assert_eq!(project.agent().ok("read", json!({"path": ".env"})).await, expected);
    let shown = printed(&project, ". ./.env; echo $API_KEY ${#API_KEY} $PORT").await;
    assert_eq!(shown, "[secret:API_KEY] 24 3000");
}

#[tokio::test]
async fn every_way_of_writing_a_setting_is_masked() {
    let lines = [
        "export A_TOKEN = VALUE # note",
        "A_TOKEN='VALUE'",
        "# A_TOKEN=\"VALUE\"",
        "\u{feff}A_TOKEN=VALUE\r",
        "\u{a0}a_token\u{a0}=\u{a0}VALUE\u{a0}",
        "A_TOKEN: VALUE",
        "{\"a\":{\"apiKey\":\"VALUE\"}}",
        "//127.0.0.1:1/:_authToken=VALUE",
        "A_KEY=\"-----BEGIN KEY-----\nVALUE\n-----END KEY-----\"",
        "A_KEY=\"-----BEGIN KEY-----\\nVALUE\\n-----END KEY-----\"",
        "URL=a://h/?user=u&password=VALUE",
        "URL=a://u:made%2Dup-3f9a1c77e2b04d58@h",
    ];
    let files = lines.map(|line| line.replace("VALUE", KEY).into_bytes());
    let latin = [b"# caf\xe9\nA_TOKEN=\xe9", KEY.as_bytes()].concat();
    for file in files.into_iter().chain([utf16(DOTENV, u16::to_le_bytes), latin]) {
        let project = Project::new();
        project.put("api/.env.local", &file);
        project.put("log", KEY);
        let shown = project.agent().ok("grep", json!({"pattern": "made"})).await;
        assert!(shown.contains("log:1:[secret:") && !shown.contains("3f9a"), "{shown}");
    }
}

#[tokio::test]
async fn words_samples_and_paths_are_not_secrets() {
    let project = Project::new();
    let text = "# Your key: see the dashboard\nDB_PASSWORD=postgres\nDB_USER=shopfront\nDB_PASS=shopfront\n\
        SIGNING_KEY=keys/dev.pem\nA_TOKEN=${OTHER_TOKEN}\nURL=a://user:password@h\nPIN_KEY=3000";
    project.put(".env", text);
    project.put("keys/dev.pem", "");
    project.put(".env.example", "API_KEY=your-key-here");
    let shown = printed(&project, "cat .env .env.example").await;
    assert_eq!(shown, format!("{text}API_KEY=your-key-here"));
}

#[tokio::test]
async fn a_file_that_appears_or_changes_is_masked_in_the_output_of_the_same_command() {
    let project = Project::new();
    (0..600).for_each(|number| _ = project.put(&format!("many/{number}/a"), ""));
    assert_eq!(printed(&project, "echo start").await, "start");
    for (number, folder) in [".", "many/599/new", "many/599/new"].into_iter().enumerate() {
        let command = format!(
            "mkdir -p {folder}; echo K{number}_TOKEN=made-up-$RANDOM-{number} >{folder}/.env; cat {folder}/.env"
        );
        let expected = format!("K{number}_TOKEN=[secret:K{number}_TOKEN]");
        assert_eq!(printed(&project, &command).await, expected);
    }
    let mut child = project.agent().in_mode(Mode::Yolo);
    child.rights.workspace = project.outside("");
    let script = format!("mkdir sub; echo B_KEY={KEY} >sub/.env; echo {KEY}");
    fs::write(project.outside("make.sh"), script).unwrap();
    assert_eq!(child.ok("bash", json!({"command": "sh make.sh"})).await, "[secret:B_KEY]");
}

#[tokio::test]
async fn a_value_that_a_cut_goes_through_is_masked_on_both_sides() {
    let project = Project::new();
    project.put(".env", DOTENV);
    let agent = project.agent().in_mode(Mode::Yolo);
    let filler = |count| " ".repeat(count);
    project.put("wide", format!("{}{KEY}\nb", filler(1990)));
    project.put("middle", format!("{KEY}{}needle{}{KEY}", filler(90), filler(280)));
    project.put("long", format!("{}{KEY}{}{KEY}{}", filler(8180), filler(9000), filler(16_372)));
    let cut = agent.ok("bash", json!({"command": "cat long"})).await;
    let job = cut.split('"').nth(1).unwrap();
    let outputs = [
        (agent.ok("read", json!({"path": "wide"})).await, 1),
        (agent.ok("grep", json!({"pattern": "needle"})).await, 2),
        (agent.ok("job_output", json!({"job_id": job, "offset": 8192})).await, 1),
        (cut.clone(), 2),
    ];
    for (output, parts) in outputs {
        let shown = output.split_whitespace().collect::<String>();
        assert_eq!(shown.matches("[secret:part]").count(), parts, "{shown}");
        assert!(!shown.contains("made") && !shown.contains("4d58"), "{shown}");
    }
}

#[tokio::test]
async fn edits_and_writes_keep_the_real_values() {
    let project = Project::new();
    project.put(".env", DOTENV);
    project.put("compose.yml", "url: redis://:made-up-2@cache\n");
    let mut agent = project.agent();
    let line = "API_KEY=[secret:API_KEY]\n";
    let removal = agent.output("edit", edit(".env", line, "")).await;
    assert!(removal.details.unwrap().to_string().contains(&format!("-{line}")));
    agent.ok("edit", edit(".env", "DATABASE", &format!("{line}DATABASE"))).await;
    assert_eq!(project.text(".env"), DOTENV);

    // The key holds a `3` too.
    agent.ok("edit", edit(".env", "3", "4")).await;
    assert!(
        !agent.error("edit", edit(".env", "API_KEY = [secret:API_KEY]", "")).await.contains(KEY)
    );
    for name in [".env", "compose.yml"] {
        let (before, shown) = (project.text(name), agent.ok("read", json!({"path": name})).await);
        assert!(!shown.contains("made-up"), "{shown}");
        let lines = shown.lines().map(|line| format!("{}\n", line.split_once('\t').unwrap().1));
        let content = lines.collect::<String>() + "A=1\n";
        agent.ok("write", json!({"path": name, "content": content})).await;
        assert_eq!(project.text(name), before + "A=1\n");
    }

    agent.rights.mode = Mode::Ask;
    let approval = agent.approve("edit", edit(".env", "development", "test")).await;
    assert!(approval.description.contains(line) && !approval.description.contains(KEY));
    agent.ok("edit", edit(".env", "development", "test")).await;
    assert_eq!(
        project.text(".env"),
        DOTENV.replace("3000", "4000").replace("development", "test") + "A=1\n"
    );
}

#[tokio::test]
async fn a_placeholder_is_saved_nowhere_unless_the_file_has_that_text() {
    let project = Project::new();
    project.put(".env", DOTENV);
    project.put("a", "key = 1");
    project.put("manual", "It shows [secret:API_KEY].");
    let agent = project.agent();
    let calls = [
        ("write", json!({"path": "b", "content": "[secret:API_KEY]"})),
        ("edit", edit("a", "1", "[secret:API_KEY]")),
        ("edit", edit(".env", "3000", "[secret:MISSPELT]")),
        ("bash", json!({"command": "echo 'API_KEY=[secret:API_KEY]' > .env"})),
    ];
    for (tool, arguments) in calls {
        assert!(agent.error(tool, arguments).await.contains("stands for a secret"), "{tool}");
    }
    assert_eq!((project.text(".env"), project.text("a")), (DOTENV.into(), "key = 1".into()));
    agent.ok("edit", edit("manual", "[secret:API_KEY].", "[secret:API_KEY]!")).await;
    assert_eq!(project.text("manual"), "It shows [secret:API_KEY]!");
}

#[tokio::test]
async fn the_output_of_verify_is_masked() {
    let project = Project::new();
    project.put("deep/er/.env", DOTENV);
    let verify = Action::Verify("grep -rh API_ .; false".into());
    let outcome = project.agent().in_mode(Mode::Yolo).act(verify).await;
    let ToolOutcome::Done(output) = outcome else { panic!("{outcome:?}") };
    assert_eq!(output.text, "API_KEY=[secret:API_KEY]\n[Exit code 1]");
}

#[tokio::test]
async fn a_value_that_a_program_has_shortened_is_masked_and_a_common_start_is_not() {
    let project = Project::new();
    project.put(".env", "TOKEN=made-up-kind-0123456789abcdefghijklmnopq");
    let shortened = "t=$(cut -c7- .env); echo ${t::12}...${t: -13} ${t::30} ${t:3:30} ${t::16}";
    let expected = "[secret:part]...[secret:part] [secret:part] [secret:part] made-up-kind-012";
    assert_eq!(printed(&project, shortened).await, expected);
}
