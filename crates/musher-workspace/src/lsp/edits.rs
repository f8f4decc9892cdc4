//! Adds the errors that a change brought to its result. The change is saved by then.

use std::{path::Path, sync::Arc};

use musher_peers::lsp::{Diagnostic, Source};
use musher_policy::Verdict;
use musher_protocol::{LanguageServer, limits::duration, text::headline};
use tokio::time::{Instant, timeout_at};

use super::{MAX_SOURCE_BYTES, NAME, launch, listing, sentence};
use crate::tool::Call;

/// Errors shown in one result.
const MAX_SHOWN_ERRORS: usize = 20;

/// A saved change that a server could check.
pub(crate) struct Edit {
    server: LanguageServer,
    before: Arc<str>,
    after: Source,
    /// The file's name, if the call changed several.
    pub(crate) name: Option<String>,
}

impl Edit {
    /// `None`, at no cost, if no server is to hear of it.
    pub(crate) fn of(call: &Call, path: &Path, before: &str, after: &str) -> Option<Self> {
        let server = launch::server_for(&call.shared, path)?;
        let is_checked = server.edit_wait_s > 0.0
            && before.len().max(after.len()) <= MAX_SOURCE_BYTES
            && call.shared.policy.tool(NAME, &call.rights) == Verdict::Allow;
        is_checked.then(|| Self {
            server: server.clone(),
            before: before.into(),
            after: Source { path: path.into(), text: after.into() },
            name: None,
        })
    }

    /// Gives what to add to the result.
    ///
    /// Returns by the server's `edit_wait_s`, and at once on a stop or an urgent steer.
    pub(crate) async fn report(self, call: &Call) -> String {
        let checked = tokio::select! {
            checked = self.new_errors(call) => checked,
            () = call.signals.cancel.cancelled() => return String::new(),
            () = call.signals.detach.cancelled() => return String::new(),
        };
        match checked {
            Ok(errors) if errors.is_empty() => String::new(),
            Ok(errors) => format!(
                "\n\nNew errors{}, according to {}:\n{}",
                self.name.as_ref().map(|name| format!(" in `{name}`")).unwrap_or_default(),
                self.server.name,
                listing::diagnostics(&errors, MAX_SHOWN_ERRORS)
            ),
            Err(error) => {
                let cause = sentence(&self.server, &headline(&error, 300));
                format!("\n[Not checked for errors. {cause}]")
            }
        }
    }

    async fn new_errors(&self, call: &Call) -> Result<Vec<Diagnostic>, String> {
        let deadline = Instant::now() + duration(self.server.edit_wait_s);
        let connecting = async {
            match launch::refusal(call, &self.server, &self.after.path).await {
                Some(_) => Ok(None),
                None => launch::connect(call, &self.server).await.map(Some),
            }
        };
        match timeout_at(deadline, connecting).await.map_err(|_| "did not start in time")?? {
            Some(server) => {
                server.new_errors(Arc::clone(&self.before), self.after.clone(), deadline).await
            }
            None => Ok(Vec::new()),
        }
    }
}
