mod answers;
mod edits;
mod faults;

use std::{
    fs::{self, File},
    future::ready,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use musher_host::Program;
use musher_protocol::LanguageServer;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::Instant;

use crate::lsp::{Findings, Place, Position, Question, Server, Servers, Source};

/// A workspace whose server is `server.pl`.
struct World {
    servers: Servers,
    settings: LanguageServer,
    root: PathBuf,
    _folder: TempDir,
}

impl World {
    fn new(habit: &str) -> Self {
        let folder = TempDir::with_prefix("a b é ").unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::write(root.join("server.pl"), include_str!("server.pl")).unwrap();
        let settings = LanguageServer {
            name: "toy".into(),
            command: ["perl", "server.pl", habit].map(String::from).into(),
            env: Vec::new(),
            extensions: vec!["toy".into()],
            options: Value::Null,
            settings: json!({"a": {"b": "from the settings"}}),
            runs_project_code: false,
            needs_trust: false,
            timeout_s: 600.0,
            edit_wait_s: 600.0,
        };
        Self { servers: Servers::default(), settings, root, _folder: folder }
    }

    fn with_timeout(mut self, timeout_s: f64) -> Self {
        self.settings.timeout_s = timeout_s;
        self
    }

    fn place(&self) -> Place {
        Place { workspace: self.root.clone(), root: self.root.clone(), hidden: Vec::new() }
    }

    fn server_at(&self, place: Place) -> Result<Arc<Server>, String> {
        let words = &self.settings.command;
        let program = Program::new(&words[0]).args(&words[1..]).current_dir(&self.root);
        self.servers.get(&self.settings, place, ready(Ok(program)))
    }

    fn put(&self, name: &str, text: &str) -> Source {
        let path = self.root.join(name);
        fs::write(&path, text).unwrap();
        Source { path, text: text.into() }
    }

    /// The new errors as `LINE: MESSAGE`.
    async fn edit(&self, before: &str, after: &str) -> Result<Vec<String>, String> {
        self.edit_within(Duration::from_secs(600), before, after).await
    }

    async fn edit_within(
        &self,
        wait: Duration,
        before: &str,
        after: &str,
    ) -> Result<Vec<String>, String> {
        let (server, after) = (self.server_at(self.place())?, self.put("a.toy", after));
        let errors = server.new_errors(before.into(), after, Instant::now() + wait).await?;
        Ok(errors.iter().map(|it| format!("{}: {}", it.line, it.message)).collect())
    }

    async fn ask(&self, source: &Source, question: Question) -> Result<Findings, String> {
        Ok(self.server_at(self.place())?.ask(source, question).await?.findings)
    }

    /// What the server at `place` says about itself.
    async fn fact(&self, place: Place, word: &str) -> String {
        let (server, source) = (self.server_at(place).unwrap(), self.put("fact", word));
        match server.ask(&source, Question::Hover(Position::after(""))).await.unwrap().findings {
            Findings::Text(text) => text,
            other => panic!("{other:?}"),
        }
    }

    fn has_processes(&self) -> bool {
        File::open(self.root.join("server.pl")).unwrap().try_lock().is_err()
    }
}
