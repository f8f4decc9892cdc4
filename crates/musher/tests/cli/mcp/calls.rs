//! The eight tools.

use std::{fs, path::Path};

use super::*;

#[test]
fn every_revision_lists_the_tools_runs_an_agent_and_continues_it() {
    let stage = Stage::new(|_, request, _| {
        Some(Response::text(request.user_texts().join("+")).usage(7, 3))
    });
    for revision in REVISIONS {
        let mut client = Client::of(&stage, revision);
        let tools = client.request("tools/list", json!({}))["tools"].clone();
        assert_eq!(
            column(&tools, "name"),
            [
                "call_agent",
                "wait_agent",
                "steer_agent",
                "interrupt_agent",
                "agent_status",
                "list_agents",
                "list_tools",
                "read_instructions_for"
            ]
        );
        assert!(!tools.to_string().contains("$ref"));
        let schema = jsonschema::validator_for(&tools[0]["inputSchema"]).unwrap();
        assert!(schema.is_valid(&task("a", json!({ "files": "a|b", "urls": ["c"] }))));
        assert!(!schema.is_valid(&json!({ "agent_name": "default" })));

        let first = client.tool("call_agent", task("one", json!({ "run_id": "", "model": null })));
        let id = first["structuredContent"]["run_id"].as_str().unwrap();
        let footer =
            format!("status: completed\nrun_id: {id}\nusage: 1 request, 7 tokens in, 3 out");
        assert_eq!(
            (text_of(&first), &first["isError"]),
            (&*format!("one\n\n{footer}"), &json!(false))
        );
        let usage =
            json!({ "requests": 2, "input_tokens": 14, "output_tokens": 6, "cost_usd": null });
        assert_eq!(
            client.fields("call_agent", json!({ "message": "two", "run_id": id, "wait_s": "50" })),
            json!({ "run_id": id, "status": "completed", "output": "one+two", "usage": usage })
        );
    }
}

#[test]
fn runs_work_at_once_and_hear_only_their_own_messages() {
    let stage = Stage::new(|_, request, gate| {
        Some(Response::text(request.user_texts().join("+")).and_hold(gate))
    });
    let mut client = Client::of(&stage, MODERN);
    let calls = Vec::from_iter(
        (0..20).map(|it| client.begin("call_agent", task(&it.to_string(), json!({})))),
    );
    stage.gate.wait_until_reached(20);
    stage.gate.open();
    for (number, call) in calls.into_iter().enumerate() {
        assert_eq!(client.result_of(call)["structuredContent"]["output"], number.to_string());
    }
}

#[test]
fn a_definition_is_listed_and_runs_with_its_prompt_tools_and_attachments() {
    let stage = holding();
    let definition = "---\nname: poet\ndescription: Rhymes.\ntools: Read\n---\nAnswer in verse.";
    stage
        .project
        .write(".musher/agents/poet.md", definition)
        .write("a.txt", "apples")
        .write("b c.txt", "pears");
    let mut client = Client::of(&stage, LEGACY);
    assert_mentions(
        text_of(&client.tool("list_agents", json!({}))),
        &["- explore: ", "- poet: Rhymes."],
    );
    assert_eq!(
        column(&client.fields("list_agents", json!({ "query": "rhymes" }))["agents"], "name"),
        ["poet"]
    );
    let tools =
        column(&client.fields("list_tools", json!({ "agent_name": "poet" }))["tools"], "name");
    assert!(tools.contains(&json!("read")) && !tools.contains(&json!("bash")), "{tools:?}");

    for files in
        [json!("a.txt | b c.txt|"), json!(["a.txt", "b c.txt"]), json!(r#"["a.txt", "b c.txt"]"#)]
    {
        let more = json!({ "agent_name": "poet", "files": files, "debug": true });
        let result = client.tool("call_agent", task("Fruit?", more));
        assert_mentions(text_of(&result), &["Debug: agent poet"]);
        let sent = stage.server.requests().last().unwrap().json().to_string();
        assert_mentions(&sent, &["Answer in verse.", "apples", "pears"]);
    }
}

#[test]
fn a_caller_attaches_only_what_an_agent_could_read_or_fetch_unasked() {
    let stage = holding();
    stage.project.write("private", "S=1").write("hooked", "S=2").configure(
        "permissions.ask = ['read(private)']
        [[hooks]]
        on = 'before_tool'
        tools = ['Read|Glob']
        command = '! grep -q hooked'",
    );
    stage.server.publish("/page", 200, "S=3");
    let mut client = Client::of(&stage, LEGACY);
    let id = client.fields("call_agent", task("one", json!({})))["run_id"].clone();
    for run_id in [json!(""), id] {
        for (list, name, cause) in [
            ("files", "private".into(), "needs approval"),
            ("files", "hooked".into(), "the user's hook"),
            ("urls", format!("http://{}/page", stage.server.address()), "needs approval"),
        ] {
            let result =
                client.tool("call_agent", task("a", json!({ list: name, "run_id": run_id })));
            assert_eq!(result["isError"], true, "{result}");
            assert_mentions(text_of(&result), &[cause]);
        }
    }
    assert_eq!(stage.server.requests().len(), 1);
}

#[test]
fn a_server_that_hangs_at_its_start_holds_up_only_the_first_run() {
    let stage = holding();
    stage.project.configure(
        "[mcp_servers.mute]
        command = 'sh'
        args = ['-c', 'echo started >> starts; sleep 999']
        timeout_s = 1",
    );
    let mut client = Client::of(&stage, LEGACY);
    for message in ["one", "two"] {
        let result = client.tool("call_agent", task(message, json!({})));
        assert_mentions(text_of(&result), &["status: completed", "did not start"]);
    }
    assert_eq!(stage.project.read("starts"), "started\n");
}

#[test]
fn every_page_of_the_manual_is_served() {
    let mut client = Client::of(&holding(), MODERN);
    let listed = column(&client.fields("read_instructions_for", json!({}))["guides"], "name");
    assert!(listed.contains(&json!("mcp-server")));
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let folders = [".", "guides", "reference"].into_iter();
    for entry in folders.flat_map(|name| fs::read_dir(docs.join(name)).unwrap()) {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|it| it == "md") {
            // As a link in another page names it, such as `guides/agents.md`.
            let name = path.strip_prefix(&docs).unwrap().to_str();
            let page = client.tool("read_instructions_for", json!({ "guide_name": name }));
            assert_eq!(text_of(&page), fs::read_to_string(&path).unwrap());
        }
    }
}

#[test]
fn a_bad_call_is_an_error_that_names_the_fix_and_reaches_no_model() {
    let stage = holding();
    let mut client = Client::of(&stage, LEGACY);
    let id = client.fields("call_agent", task("one", json!({})))["run_id"].clone();
    let prefix = &id.as_str().unwrap()[..11];
    for (tool, arguments, advice) in [
        ("call_agent", task("a", json!({ "agent_name": "reviewr" })), "`reviewer`"),
        ("call_agent", task(" ", json!({})), "blank"),
        ("call_agent", task("a", json!({ "file": "b" })), "`files`"),
        ("call_agent", task("a", json!({ "wait_s": "NaN" })), "a number of seconds"),
        ("call_agent", task("a", json!({ "files": 7 })), "a list of texts"),
        ("call_agent", task("a", json!({ "files": "absent.txt" })), "absent.txt"),
        ("call_agent", task("a", json!({ "cwd": "absent" })), "cannot work in"),
        ("call_agent", task("a", json!({ "run_id": id, "model": "nobody/x" })), "nobody"),
        ("call_agent", task("a", json!({ "run_id": prefix })), "whole `run_id`"),
        ("call_agent", json!({ "agent_name": "default" }), "`message`"),
        ("wait_agent", json!({ "run_id": "zzzzzzzzzzzz" }), "no such run"),
        ("agent_status", json!({ "run_id": prefix }), "no such run"),
        ("interrupt_agent", json!({ "run_id": id, "subagent": "a" }), "`subagent_id`"),
        ("read_instructions_for", json!({ "guide_name": "gatway" }), "`gateway`?"),
    ] {
        let result = client.tool(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        assert_mentions(text_of(&result), &[advice]);
    }
    let misspelt = client.begin("call_agents", json!({}));
    assert_mentions(&client.reply_to(misspelt)["error"].to_string(), &["-32602", "`call_agent`?"]);
    assert_eq!(stage.server.requests().len(), 1);
}

#[test]
fn a_failed_run_is_an_error_that_keeps_its_id() {
    let stage = Stage::new(|_, _, _| {
        Some(Response::status(400, json!({ "error": { "message": "no good" } })))
    });
    let result = Client::of(&stage, MODERN).tool("call_agent", task("a", json!({})));
    assert_eq!(
        (&result["isError"], &result["structuredContent"]["status"]),
        (&json!(true), &json!("failed"))
    );
    assert_mentions(text_of(&result), &["no good", "run_id: "]);
}

#[test]
fn a_subagent_is_seen_steered_and_interrupted_through_its_run() {
    let stage = Stage::with_three_levels();
    let mut client = Client::of(&stage, MODERN);
    let run = client.launch("root");
    stage.gate.wait_until_reached(2);
    let children = client.fields("agent_status", run.clone())["subagents"].clone();
    let aim = |goal: &str| {
        let child = children.as_array().unwrap().iter().find(|it| it["goal"] == goal).unwrap();
        json!({ "run_id": run["run_id"], "subagent_id": child["subagent_id"] })
    };
    let steer = |mut target: Value, text: &str| {
        target["text"] = json!(text);
        target
    };
    assert_eq!(client.fields("steer_agent", steer(aim("aunt"), "Use tabs."))["status"], "queued");
    assert_eq!(client.fields("steer_agent", steer(aim("aunt"), " "))["status"], "rejected");
    let stopped = client.fields("interrupt_agent", aim("middle"));
    assert_eq!((&stopped["found"], &stopped["status"]), (&json!(true), &json!("interrupted")));
    assert_eq!(client.fields("steer_agent", steer(aim("leaf"), "late"))["status"], "rejected");

    stage.gate.open();
    assert_eq!(client.fields("wait_agent", run.clone())["output"], "root done");
    assert!(stage.server.requests_for("aunt").last().unwrap().heard("Use tabs."));
    let late = client.fields("steer_agent", steer(run.clone(), "late"));
    assert_mentions(late["reason"].as_str().unwrap(), &["call_agent"]);
    assert_eq!(client.fields("interrupt_agent", run)["found"], false);
}

#[test]
fn progress_names_the_subagent_at_work_and_only_rises() {
    let stage = Stage::new(|goal, request, gate| match (goal, request.turn()) {
        ("root", 0) => Some(delegate(["child"])),
        ("child", 0) => Some(Response::call("glob", json!({ "pattern": "*.needle" }))),
        ("child", _) => Some(draft(gate)),
        _ => None,
    });
    let mut client = Client::of(&stage, LEGACY);
    let params = json!({ "name": "call_agent", "arguments": task("root", json!({})), "_meta": { "progressToken": "p" } });
    let call = client.send("tools/call", params);
    for count in 1.. {
        let progress = &client.received("notifications/progress")["params"];
        assert_eq!(
            (&progress["progressToken"], progress["progress"].as_f64()),
            (&json!("p"), Some(count.into()))
        );
        let message = progress["message"].as_str().unwrap();
        if message.contains("glob") {
            assert_mentions(message, &["default sa-", "*.needle", "1 sub-agent"]);
            break;
        }
    }
    stage.gate.open();
    assert_eq!(client.result_of(call)["structuredContent"]["status"], "completed");
}

#[test]
fn debugging_a_noisy_command_and_a_broken_file_leave_only_protocol_on_standard_output() {
    let stage = Stage::new(|_, request, _| {
        let command = "echo noise; echo noise >&2; cat; echo ran > ran";
        (request.turn() == 0).then(|| Response::call("bash", json!({ "command": command })))
    });
    stage.project.write(".musher/agents/broken.md", "---\nname: [\n---\n");
    let mut command = support::musher(&stage.project, &["mcp", "--debug", "--mode", "yolo"]);
    let mut client = Client::start(&mut command, LEGACY, json!({}));
    client.wire.send_raw(b"not json");
    assert_eq!(
        client.fields("call_agent", task("a", json!({ "debug": true })))["status"],
        "completed"
    );
    let mut server = client.wire.into_process();
    server.close_input();
    assert!(server.finish().expect_code(0).json_lines().iter().all(|it| it["jsonrpc"] == "2.0"));
    assert!(stage.project.exists("ran"));
}
