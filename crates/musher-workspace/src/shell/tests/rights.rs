use musher_protocol::Mode;

use super::*;
use crate::shell::set_up;

/// Runs `script` from a file, so that the sandbox is tested and not the policy's reading of it.
async fn attempt(agent: &Agent, script: &str) -> ToolOutput {
    fs::write(agent.rights.workspace.join("attempt.sh"), script).unwrap();
    agent.output("bash", command("bash attempt.sh")).await
}

#[tokio::test]
async fn a_blocked_command_says_why_and_runs_outside_once_the_person_agrees() {
    let project = Project::new();
    let (mut agent, script) = (project.agent(), "touch ../outside/x");
    let blocked = agent.error("bash", command(script)).await;
    assert!(blocked.contains("only the workspace") && blocked.contains("`unsandboxed: true` asks"));
    let outside = with(command(script), "unsandboxed", true);
    assert!(agent.approve("bash", outside.clone()).await.description.ends_with(script));
    assert!(!project.outside("x").exists());
    agent.ok("bash", outside).await;
    assert!(project.outside("x").exists());
}

#[tokio::test]
async fn approval_of_a_sandboxed_command_is_not_approval_to_leave_the_sandbox() {
    let project = Project::new();
    let (mut agent, touch) = (project.agent().in_mode(Mode::Ask), command("touch ../outside/x"));
    agent.approve("bash", touch.clone()).await;
    agent.error("bash", touch.clone()).await;
    agent.approve("bash", with(touch, "unsandboxed", true)).await;
    assert!(!project.outside("x").exists());
}

#[tokio::test]
async fn a_read_only_agent_reads_but_cannot_write_or_leave_the_sandbox() {
    let project =
        Project::with_settings(|settings| settings.sandbox.writable = vec!["../outside".into()]);
    project.put("a", "text");
    let agent = project.agent().in_mode(Mode::ReadOnly);
    assert_eq!(agent.ok("bash", command("cp a $TMPDIR; cat $TMPDIR/a")).await, "text");
    let blocked = agent.error("bash", command("rm a || touch ../outside/x")).await;
    assert!(blocked.contains("this agent is read-only") && !blocked.contains("unsandboxed"));
    agent.error("bash", with(command("rm a"), "unsandboxed", true)).await;
    assert!(project.path("a").exists() && !project.outside("x").exists());
    project.agent().ok("bash", command("touch ../outside/x")).await;
}

#[tokio::test]
async fn a_denied_command_does_not_run_in_any_mode() {
    let project = Project::with_rules(&[], &["bash(touch *)"]);
    for mode in Mode::ALL {
        project.agent().in_mode(mode).error("bash", command("mkdir x && touch y")).await;
        assert!(!project.path("x").exists());
    }
    project.agent().in_mode(Mode::Yolo).ok("bash", command("mkdir ../outside/x")).await;
}

#[tokio::test]
async fn without_a_sandbox_auto_asks_and_read_only_refuses() {
    if !is_rerun_with(&[("MUSHER_SANDBOX", "none")]).await {
        return;
    }
    let project = Project::new();
    let mut agent = project.agent();
    let cancel = CancellationToken::new();
    let refusal =
        set_up(&project.toolbox.shared.shell, agent.id, "touch x", &agent.rights, &cancel).await;
    assert!(refusal.unwrap_err().contains("no sandbox"));
    agent.clone().in_mode(Mode::ReadOnly).error("bash", command("touch x")).await;
    agent.approve("bash", command("touch x")).await;
    assert!(!project.path("x").exists());
    agent.ok("bash", command("touch x")).await;
}

#[tokio::test]
async fn a_misspelt_sandbox_level_is_named() {
    if is_rerun_with(&[("MUSHER_SANDBOX", "of")]).await {
        let error = Project::new().agent().error("bash", command("true")).await;
        assert!(error.contains("MUSHER_SANDBOX is `of`; use"), "{error}");
    }
}

#[tokio::test]
async fn guarded_variables_reach_no_command() {
    if !is_rerun_with(&[("SOME_KEY", "hunter2"), ("PLAIN", "seen")]).await {
        return;
    }
    let project =
        Project::with_settings(|settings| settings.guarded.variables = vec!["SOME_KEY".into()]);
    for mode in [Mode::ReadOnly, Mode::Auto, Mode::Yolo] {
        assert_eq!(
            project.agent().in_mode(mode).ok("bash", command("echo $SOME_KEY$PLAIN")).await,
            "seen"
        );
    }
}

#[needs(namespaces)]
#[tokio::test]
async fn denied_and_guarded_paths_cannot_be_read_by_a_script() {
    let project = Project::with_rules(&[], &["read(.env)"]);
    for (name, refusal) in [("deep/.env", "Permission denied"), ("../guarded/key", "No such file")]
    {
        project.put(name, "secret");
        let output = attempt(&project.agent(), &format!("cat {name}")).await;
        assert!(output.text.contains(refusal) && !output.text.contains("secret"), "{output:?}");
    }
}

#[needs(namespaces)]
#[tokio::test]
async fn existing_hooks_and_settings_in_the_workspace_are_read_only() {
    let project = Project::new();
    let setup = "git init -q; git config core.hooksPath hooks; git config include.path ../shared
        mkdir hooks .musher; touch shared .mcp.json";
    as_user(&project.path(""), setup).await;
    project.put(".gitmodules", "[submodule \"a\"]\n\tpath = module");
    project.put("module/.git", "gitdir: ../.git/modules/a");
    for script in [
        "touch hooks/pre-commit",
        "mv hooks other",
        "mv .git other",
        "echo >.mcp.json",
        "touch .musher/config.toml",
        "echo >shared",
        "echo >module/.git",
    ] {
        let output = attempt(&project.agent(), script).await;
        assert!(output.text.contains("The sandbox may have blocked"), "{script}: {output:?}");
    }
    assert!(!attempt(&project.agent(), "echo >module/code").await.is_error);
}

#[needs(namespaces, landlock)]
#[tokio::test]
async fn a_command_finds_the_users_cache_and_changes_only_the_projects_layer() {
    let Some(home) = env::var_os("CACHE_TEST_HOME") else {
        for level in ["namespaces", "landlock"] {
            let home = tempfile::tempdir().unwrap();
            let home = home.path().to_str().unwrap();
            is_rerun_with(&[
                ("CACHE_TEST_HOME", home),
                ("CARGO_HOME", home),
                ("MUSHER_SANDBOX", level),
            ])
            .await;
        }
        return;
    };
    let users = Path::new(&home).join("registry/cache/a.crate");
    crate::tree::make_parent(&users).unwrap();
    fs::write(&users, "theirs\n").unwrap();
    let project = Project::new();
    let append = command("(cd $CARGO_HOME/registry/cache; echo more >>a.crate; cat a.crate)");
    for expected in ["theirs\nmore", "theirs\nmore\nmore"] {
        let session = Agent::with_own_toolbox(project.path("").canonicalize().unwrap());
        assert_eq!(session.ok("bash", append.clone()).await, expected);
        session.close().await;
    }
    assert_eq!(fs::read(users).unwrap(), b"theirs\n");
}

#[needs(namespaces)]
#[tokio::test]
async fn build_tools_find_their_settings_without_the_credentials() {
    let home = tempfile::tempdir().unwrap();
    if !is_rerun_with(&[("HOME", home.path().to_str().unwrap())]).await {
        return;
    }
    let project = Project::new();
    let plant = r"cd; mkdir .m2 .gradle
        printf 'signing.password=made-\\\nup=value\n# key=old\njobs=2\n' >.gradle/gradle.properties
        echo '<settings><servers><server><password>made-up-value</password></server></servers><!-- old -->
<out>corp</out><gpg.passphrase>made-up-value</gpg.passphrase></settings>' >.m2/settings.xml";
    as_user(&project.path(""), plant).await;
    project.put("build.sh", "cat ~/.m2/settings.xml ~/.gradle/gradle.properties");
    assert_eq!(
        project.agent().ok("bash", command("bash build.sh")).await,
        "<settings>\n<out>corp</out><gpg.passphrase></gpg.passphrase></settings>\njobs=2"
    );
}

#[tokio::test]
async fn patching_a_dependency_leaves_the_store_that_it_is_linked_to() {
    is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await;
    let project = Project::new();
    let install = "mkdir -p web/node_modules/.pnpm; ln -s .pnpm web/node_modules/lib
        for name in a b c; do
            echo old >../outside/$name; ln ../outside/$name web/node_modules/lib/$name
        done
        chmod 755 ../outside/a; echo own >one; ln one two";
    as_user(&project.path(""), install).await;
    project.put(
        "patch.sh",
        r#"echo more >>one; cd web/node_modules/lib; echo patch >>a; echo new >"$PWD/b"
        perl -e 'truncate "c", 1'"#,
    );
    project.agent().ok("bash", command("sh patch.sh")).await;
    let look = "cat ../outside/[abc] two web/node_modules/lib/*; test -x web/node_modules/lib/a";
    let found = as_user(&project.path(""), look).await;
    assert_eq!(found, "old\nold\nold\nown\nmore\nold\npatch\nnew\no");
}

#[tokio::test]
async fn a_store_is_spared_at_any_depth_and_with_no_manifest() {
    let project = Project::new();
    // The user installs in the middle of the session.
    project.agent().ok("bash", command("true")).await;
    let installed = "a/b/c/d/e/env/lib/site-packages";
    let install =
        format!("mkdir -p {installed}; echo old >../outside/a; ln ../outside/a {installed}");
    as_user(&project.path(""), &install).await;
    project.agent().ok("bash", command(&format!("echo new >{installed}/a"))).await;
    let found = as_user(&project.path(""), &format!("cat ../outside/a {installed}/a")).await;
    assert_eq!(found, "old\nnew\n");
}

#[needs(landlock)]
#[tokio::test]
async fn without_overlays_pnpm_finds_the_store_of_whoever_runs_it() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path().canonicalize().unwrap();
    let variables = [("MUSHER_SANDBOX", "landlock"), ("PNPM_HOME", home.to_str().unwrap())];
    if !is_rerun_with(&variables).await {
        return;
    }
    let project = Project::new();
    // As pnpm does, it notes its store and refuses another.
    project.put(
        "pnpm",
        r#"mkdir -p $1/node_modules; cd $1/node_modules; note="storeDir: $PNPM_HOME/store/v10"
        [ -e .modules.yaml ] || echo "$note" >.modules.yaml; grep -qx "$note" .modules.yaml"#,
    );
    as_user(&project.path(""), "sh pnpm web").await;
    let both = "sh pnpm web && sh pnpm .";
    let add = format!("{both} && echo $npm_config_confirm_modules_purge $PNPM_HOME");
    let said = project.agent().ok("bash", command(&add)).await;
    assert!(
        said.starts_with("false /") && !said.contains(&env::var("PNPM_HOME").unwrap()),
        "{said}"
    );
    as_user(&project.path(""), both).await;
}
