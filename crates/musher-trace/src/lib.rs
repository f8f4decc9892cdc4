//! OpenTelemetry traces, derived from events.
//!
//! `session` turns events into spans, `export` queues and sends them, and `otlp` encodes them.
//!
//! Internal to Musher; no stable API.

mod export;
mod otlp;
mod session;
mod settings;
mod span;

use std::sync::Arc;

use musher_protocol::{Seq, SessionId};

pub use self::session::SessionTrace;
use self::{export::Exporter, settings::Settings, span::Context};

/// Sends the spans of a process's sessions to one collector.
#[derive(Debug, Clone)]
pub struct Tracer {
    exporter: Arc<Exporter>,
    parent: Option<Context>,
}

impl Tracer {
    /// Gives `None` unless the standard variables ask for traces. Starts nothing.
    pub fn from_env(get: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let settings = Settings::from_env(&get)?;
        Ok(settings.map(|it| Self { parent: it.parent, exporter: Arc::new(Exporter::new(it)) }))
    }

    /// Begins to trace a session. Give it every event: those up to `after` only tell it the tree.
    pub fn session(&self, id: SessionId, after: Seq) -> SessionTrace {
        SessionTrace::new(Arc::clone(&self.exporter), self.parent, id, after)
    }

    /// Sends the spans that have ended, waiting a few seconds at most. Fails if any has been lost
    /// since the last call.
    pub async fn flush(&self) -> Result<(), String> {
        self.exporter.flush().await
    }
}
