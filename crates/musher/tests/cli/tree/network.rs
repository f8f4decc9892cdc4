//! Installing packages, other hosts and dev servers, with no setting and nobody to answer.

use std::{env, path::Path};

use super::*;

const NPM: &str = "echo {} >package.json && npm install --no-audit --no-update-notifier wanted \
    && node -p 'require(`wanted`).answer'";
const PIP: &str = "python3 -m venv .venv && .venv/bin/pip install -q --disable-pip-version-check \
    wanted && .venv/bin/python -c 'import wanted; print(wanted.answer)'";
const CARGO: &str = "cargo init -q --vcs none --name app && cargo add -q wanted \
    && echo '#[test] fn it() { println!(\"{}\", wanted::ANSWER) }' >>src/main.rs \
    && cargo test -q -- --nocapture";

/// A user whose package managers are set to a stand-in registry, which is their proxy too.
pub(super) struct User {
    pub(super) scene: Scene,
    registry: Running,
    address: String,
}

impl User {
    /// The model runs its prompt as a command.
    fn new(token: Option<&str>) -> Self {
        Self::with_script(token, |request| match request.turn() {
            0 => bash(who(request)),
            _ => Response::text("done"),
        })
    }

    pub(super) fn with_script(
        token: Option<&str>,
        script: impl FnMut(&Request) -> Response + Send + 'static,
    ) -> Self {
        let scene = Scene::new(script);
        let mut python = scene.project.command("python3");
        let registry = Running::spawn(python.args(["-c", include_str!("registry.py")]).args(token));
        let address =
            format!("127.0.0.1:{}", registry.stdout_line().split(' ').next().expect("a port"));
        Self { scene, registry, address }
    }

    pub(super) fn set_registry(&self, host: &str) {
        let cargo = format!(
            "source.crates-io.replace-with = 'ours'\nsource.ours.registry = 'sparse+http://{host}/cargo/'"
        );
        let pip =
            format!("[global]\nindex-url = http://{host}/pip\ntrusted-host = {host} files.test");
        let project = &self.scene.project;
        project.write("../home/.npmrc", format!("registry=http://{host}/npm/"));
        project
            .write("../home/.config/pip/pip.conf", pip)
            .write("../home/.cargo/config.toml", cargo);
    }

    /// The command's result, and what the run reports as denied.
    fn run(&self, command: &str, variables: &[(&str, &str)]) -> (String, Value) {
        let report = self.report(command, variables);
        (self.scene.last_request(command).last_result().text.clone(), report["denied"].clone())
    }

    pub(super) fn report(&self, prompt: &str, variables: &[(&str, &str)]) -> Value {
        let mut musher = support::musher(&self.scene.project, &["run", "--json", prompt]);
        let rustup = env::var_os("RUSTUP_HOME")
            .unwrap_or_else(|| env::home_dir().expect("a home").join(".rustup").into());
        musher
            .env("RUSTUP_HOME", rustup)
            .env("ALL_PROXY", &self.address)
            .envs(variables.iter().copied());
        Running::spawn(&mut musher).finish().expect_code(0).json()
    }

    #[track_caller]
    fn installs(&self, command: &str, variables: &[(&str, &str)]) {
        let (result, denied) = self.run(command, variables);
        assert!(result.lines().any(|line| line == "42"), "{result}");
        assert!(denied.as_array().is_none_or(Vec::is_empty), "{denied}");
    }

    /// What the registry was asked since the last call.
    fn requests(&self) -> Vec<String> {
        let mut curl = self.scene.project.command("curl");
        Running::spawn(curl.arg(format!("{}/end", self.address))).finish().expect_code(0);
        std::iter::repeat_with(|| self.registry.stdout_line())
            .take_while(|it| !it.ends_with("/end"))
            .collect()
    }

    fn probe_count(&self) -> usize {
        self.requests().iter().filter(|it| it.contains("/tgz/is-number")).count()
    }
}

#[test]
fn packages_come_from_a_mirror_on_this_machine_unasked() {
    let user = User::new(None);
    user.set_registry(&user.address);
    for command in [NPM, PIP, CARGO] {
        user.installs(command, &[]);
    }
}

#[test]
fn a_registrys_download_host_is_learned_and_any_other_is_named_with_the_setting() {
    let user = User::new(None);
    user.set_registry("index.test");
    user.installs(NPM, &[]);
    let (result, denied) =
        user.run("curl -sf files.test/pip/a >/dev/null && curl -sf other.test", &[]);
    assert_mentions(&result, &["other.test needs approval", "`sandbox.hosts`"]);
    assert_mentions(text(&denied[0]["description"]), &["other.test", "`sandbox.hosts`"]);
    assert!(user.requests().iter().all(|request| !request.starts_with("other.test")));
}

#[test]
fn hosts_are_learned_once_and_again_when_the_users_settings_change() {
    let user = User::new(None);
    user.set_registry("index.test");
    let side_by_side = "for name in one two; do npm pack --cache /tmp/cache $name & done; wait";
    user.run(side_by_side, &[]);
    assert_eq!(user.probe_count(), 1);
    user.run(side_by_side, &[]);
    assert_eq!(user.probe_count(), 0);
    user.set_registry("moved.test");
    user.run(side_by_side, &[]);
    assert_eq!(user.probe_count(), 1);
}

#[test]
fn nothing_that_an_agent_can_write_teaches_a_host() {
    let user = User::new(None);
    user.set_registry("index.test");
    let project = &user.scene.project;
    project.write(".npmrc", "registry=http://theirs.test/npm/\nfetch-retries=0");
    project
        .write("package.json", "{}")
        .write("bin/npm", "#!/bin/sh\nexec curl -sf theirs.test/npm/a");
    Running::spawn(project.command("chmod").args(["+x", "bin/npm"])).finish().expect_code(0);
    let path = format!("{}:{}", project.path("bin").display(), env::var("PATH").unwrap());
    for variables in [&[][..], &[("PATH", &path[..])]] {
        let (result, _) = user.run("npm install --no-update-notifier wanted", variables);
        assert_mentions(&result, &["theirs.test needs approval"]);
        std::fs::remove_dir_all(Path::new(&project.musher_home()).join("registries")).unwrap();
    }
    assert!(user.requests().iter().all(|request| !request.starts_with("theirs.test")));
}

#[test]
fn a_private_registrys_token_is_hidden_until_it_is_allowed() {
    let token = "made-up-token-0123456789";
    let user = User::new(Some(token));
    let settings = format!("registry=http://index.test/npm/\n//index.test/npm/:_authToken={token}");
    user.scene.project.write("../home/.npmrc", settings);
    // In place of npm's own default, which no test may ask for.
    user.scene.project.write(".npmrc", "registry=http://index.test/npm/");
    let (result, denied) = user.run(NPM, &[]);
    assert_mentions(&result, &["E401", ".npmrc holds a registry's token"]);
    assert_mentions(text(&denied[0]["description"]), &[".npmrc", "`permissions.allow`"]);
    user.scene.project.configure("permissions.allow = ['read(~/.npmrc)']");
    user.installs(NPM, &[]);
}

#[test]
fn the_person_is_shown_a_dev_servers_address_and_its_end() {
    let scene = Scene::new(|request| match request.turn() {
        0 => {
            let command = "perl -MIO::Socket -e '$s = IO::Socket::INET->new(Listen => 1); sleep'";
            Response::call("bash", json!({ "command": command, "background": true }))
        }
        _ => Response::text("done"),
    });
    let shown = scene.musher(&["run", "root"]).expect_code(0).stderr;
    assert_mentions(&shown, &["at http://127.0.0.1:", "was stopped, because the run ended"]);
    assert_mentions(&scene.last_request("root").last_result().text, &["when this run ends"]);
}

#[test]
fn fetch_reads_the_persons_urls_unasked_and_not_those_of_an_attachment_or_a_parent() {
    let fetch = |host| ("fetch", json!({ "url": format!("http://{host}.test/pip/a") }));
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "child\nRead http://parents.test/pip/a" })),
        ("child", 0) => Response::calls(["persons", "parents", "attached"].map(fetch)),
        _ => Response::text("done"),
    });
    let user = User::new(None);
    scene.project.write("notes", "http://attached.test/pip/a");
    let prompt = "root\nSee (http://persons.test/pip/a#top).";
    let mut musher = support::musher(&scene.project, &["run", "--json", "--file", "notes", prompt]);
    let report =
        Running::spawn(musher.env("ALL_PROXY", &user.address)).finish().expect_code(0).json();
    assert_eq!(user.requests(), ["persons.test/pip/a"]);
    assert_mentions(
        &report["denied"].to_string(),
        &["parents.test", "attached.test", "sandbox.hosts"],
    );
}

/// What the sandbox without a network namespace must do as well.
#[cfg(target_os = "linux")]
#[needs(landlock)]
#[test]
fn landlock_has_the_proxy_mirrors_and_its_own_servers_and_nothing_else() {
    let (user, landlock) = (User::new(None), [("MUSHER_SANDBOX", "landlock")]);
    user.set_registry("index.test");
    user.installs(NPM, &landlock);
    let (result, _) =
        user.run(&format!("curl -sSf {}/pip/a; curl -sf other.test", user.address), &landlock);
    assert_mentions(&result, &["Failed to connect", "other.test needs approval"]);
    user.set_registry(&user.address);
    user.installs(PIP, &landlock);
}
