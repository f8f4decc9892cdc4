//! A stored session as one document: its tree, who worked when, the costs and every transcript.

mod atif;
mod markdown;
mod transcript;

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use clap::ValueEnum;
use musher_protocol::{AgentId, Entry, Event, RunReport, SessionSummary, Status, Usage};
use musher_runtime::StoredSession;
use musher_view::{Keep, Phase, Timeline, View};
use serde::Serialize;

use self::transcript::Item;
use crate::{clock::now_s, exit::Failure, output};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[value(alias = "md")]
    Markdown,
    Json,
    #[value(alias = "htm")]
    Html,
    Atif,
}

/// A session and its journal as a document.
pub(crate) fn render(
    stored: StoredSession,
    journal: Vec<Entry>,
    format: Format,
) -> Result<String, Failure> {
    let view = || view_of(&stored.summary, &journal);
    match format {
        Format::Json => output::json_line(&Export::new(&stored, &view())),
        Format::Markdown => {
            let export = Export::new(&stored, &view());
            Ok(std::fmt::from_fn(|out| markdown::write(out, &export)).to_string())
        }
        Format::Html => Ok(musher_web::export(&stored.summary, &view(), &started(&stored.summary))),
        Format::Atif => output::json_line(&atif::trajectory(&stored, &journal)),
    }
}

fn view_of(session: &SessionSummary, journal: &[Entry]) -> View {
    let mut view = View::new(Keep::Everything);
    journal.iter().for_each(|entry| view.apply(&Event::stored(session.id, entry.clone())));
    if session.status == Status::Suspended {
        view.suspend();
    }
    view
}

/// Such as `2026-03-01 14:05 UTC`.
fn started(session: &SessionSummary) -> String {
    let time = jiff::Timestamp::from_second(session.started_at as i64);
    time.map(|it| format!("{} UTC", it.to_string()[..16].replace('T', " "))).unwrap_or_default()
}

/// The JSON form is this, as it stands.
#[derive(Serialize)]
struct Export {
    session: SessionSummary,
    result: RunReport,
    /// The time in which any agent had a task. The timeline leaves out the rest.
    working_seconds: f64,
    /// The root, then each after its parent.
    agents: Vec<Agent>,
}

#[derive(Serialize)]
struct Agent {
    id: AgentId,
    parent_id: Option<AgentId>,
    depth: u32,
    agent: String,
    goal: String,
    model: String,
    /// The models that its usage is of, or else `model`.
    #[serde(skip)]
    used_models: String,
    status: Status,
    /// Its own, over all its tasks.
    usage: Usage,
    timeline: Vec<Stretch>,
    transcript: Vec<Item>,
}

#[derive(Serialize)]
struct Stretch {
    activity: &'static str,
    start_seconds: f64,
    end_seconds: f64,
}

impl Export {
    fn new(stored: &StoredSession, view: &View) -> Self {
        let (session, result) = (stored.summary.clone(), stored.report.clone());
        let timeline = Timeline::new(&view.root().phases, now_s());
        let mut agents =
            Vec::from_iter(view.with_undone().iter().map(|it| Agent::new(it, &timeline)));
        agents[0].goal.clone_from(&session.title);
        Self { session, result, working_seconds: timeline.working_s(), agents }
    }

    fn title(&self) -> String {
        match self.session.title.as_str() {
            "" => format!("Session {}", self.session.id),
            title => title.into(),
        }
    }
}

impl Agent {
    fn new(agent: &musher_view::Agent, timeline: &Timeline) -> Self {
        let stretches = timeline.stretches(&agent.phases).map(|stretch| Stretch {
            activity: match stretch.phase {
                Phase::Model => "model",
                Phase::Tool => "tools",
                Phase::Queued | Phase::Children | Phase::Answer | Phase::Idle => "waiting",
            },
            start_seconds: stretch.start,
            end_seconds: stretch.end,
        });
        Self {
            id: agent.id,
            parent_id: agent.id.as_subagent().map(|_| agent.parent),
            depth: agent.depth,
            agent: agent.name.clone(),
            goal: agent.goal.clone(),
            model: agent.model.clone(),
            used_models: match &agent.used_models[..] {
                [] => agent.model.clone(),
                used => used.join(", "),
            },
            status: agent.status,
            usage: agent.spend.into(),
            timeline: stretches.collect(),
            transcript: agent.transcript.items().iter().filter_map(Item::of).collect(),
        }
    }

    fn tokens(&self) -> u64 {
        self.usage.input_tokens.saturating_add(self.usage.output_tokens)
    }
}

/// Writes an export so that only the user can read it, also over a file that others could.
pub(crate) fn save(path: &Path, text: &str) -> io::Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    let found = file.metadata()?;
    if found.is_file() && found.permissions().mode() & 0o077 != 0 {
        // A file system without modes, such as FAT, refuses.
        _ = file.set_permissions(Permissions::from_mode(0o600));
    }
    file.write_all(text.as_bytes())
}
