//! Which of a remote agent's calls go to its machine.
//!
//! The built-in tools for files and commands do. The user's own tools, servers and hooks, and all
//! that needs a key or the session's state, run here on the mirror.

use std::{path::Path, sync::Arc};

use musher_protocol::{
    Action, HookPoint, Isolation, Rights, ToolKind, ToolOutcome, ToolOutput, ToolRequest, lock,
    path,
};
use serde_json::Value;
use url::Url;

use crate::{
    MachineTrial, Workspace,
    machine::{Controls, Site},
    network::address,
    request::Isolate,
    tool::{Call, Signals},
    tools, worktree,
};

impl Workspace {
    /// Starts an empty workspace on the machine `name`, and ends it again.
    pub async fn try_machine(&self, name: &str) -> Result<MachineTrial, String> {
        Box::pin(self.shared.machines.try_one(name)).await
    }

    /// Puts the worktree that `request` has brought about on its machine.
    pub(crate) async fn send_away(
        &self,
        request: &Isolate,
        mut isolation: Isolation,
        signals: &Signals,
    ) -> Result<Isolation, String> {
        let (shared, Signals { cancel, queueing, .. }) = (&self.shared, signals);
        let (parent, is_new) = (&request.rights.workspace, request.worktree.is_none());
        let rights =
            Rights { workspace: isolation.worktree.path.clone(), ..request.rights.clone() };
        let opened = shared.machines.open(&rights, parent, is_new, cancel, queueing).await;
        if opened.is_err() {
            shared.machines.release(request.agent).await;
        }
        if is_new {
            worktree::conclude_setup(shared, &mut isolation.worktree, opened.is_ok()).await?;
        }
        let briefing = isolation.briefing.into_iter().chain([opened?]);
        Ok(Isolation { briefing: Some(Vec::from_iter(briefing).join("\n")), ..isolation })
    }

    /// Carries out `action` on the agent's machine, or else by `local`, which works on the mirror.
    pub(crate) async fn act_remotely(
        &self,
        call: &Call,
        action: &Action,
        local: impl Future<Output = ToolOutcome>,
    ) -> ToolOutcome {
        let site = match self.shared.machines.site(&call.rights).await {
            Ok(site) => site,
            Err(cause) => {
                let output = ToolOutput::error(format!("The call did not run: {cause}."));
                return ToolOutcome::Done(ToolOutput { halt: Some(cause), ..output });
            }
        };
        let Some((action, is_repeatable)) = self.for_machine(call, &site, action) else {
            if tools::declaration(&self.shared, action).is_some_and(|it| it.kind != ToolKind::Edit)
            {
                return local.await;
            }
            site.sync().await;
            let outcome = local.await;
            site.mirror.touch();
            return outcome;
        };
        let Signals { cancel, detach, queueing } = &call.signals;
        let controls = Controls { cancel: cancel.clone(), detach: detach.clone() };
        let (agent, serial, rights) = (call.agent, call.serial, call.rights.clone());
        site.call(ToolRequest { agent, serial, rights, action }, is_repeatable, &controls, queueing)
            .await
    }

    /// The mirror that the hooks at `point` may change, if they run for `tool` in one.
    pub(crate) fn hooked_mirror(
        &self,
        call: &Call,
        point: HookPoint,
        tool: &str,
    ) -> Option<Arc<Site>> {
        call.rights.machine.as_ref().filter(|_| self.has_hook(point, tool))?;
        self.shared.machines.find(&call.rights.workspace)
    }

    /// `action` as the machine is to get it, and whether it can be repeated. `None` if it stays here.
    fn for_machine(&self, call: &Call, site: &Site, action: &Action) -> Option<(Action, bool)> {
        let tool = tools::declaration(&self.shared, action)?;
        let Action::Call { name, arguments } = action else {
            return Some((action.clone(), matches!(action, Action::Verify(_))));
        };
        let mut parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
        let is_there = match tool.kind {
            // Only there does the loopback lead to the agent's own servers.
            ToolKind::Fetch => {
                let url = parsed["url"].as_str().and_then(|url| Url::parse(url.trim()).ok());
                url.is_some_and(|url| address::loopback(&url).is_some())
            }
            ToolKind::Read => name != "skill",
            kind => matches!(kind, ToolKind::Edit | ToolKind::Run | ToolKind::Search),
        };
        if !is_there {
            return None;
        }
        let mut arguments = arguments.clone();
        for field in ["path", "workdir"] {
            let Some(given) = parsed[field].as_str().map(|it| path::tidy(it.as_ref())) else {
                continue;
            };
            // A brief may name a file by its path on this machine.
            let tops = [&call.rights.workspace, &self.shared.settings.workspace];
            let inside = tops.into_iter().find_map(|top| given.strip_prefix(top).ok());
            let is_skills = |path: &Path| {
                lock(&self.shared.shell.skills).iter().any(|skill| path.starts_with(&skill.folder))
            };
            let stays = site.mirror.withholds(inside.unwrap_or(&given))
                || (inside.is_none() && is_skills(&given));
            if stays && tool.kind != ToolKind::Run {
                return None;
            }
            if let Some(inside) = inside {
                parsed[field] = Path::new(".").join(inside).to_string_lossy().into();
                arguments = parsed.to_string();
            }
        }
        let is_repeatable = matches!(tool.kind, ToolKind::Read | ToolKind::Search);
        Some((Action::Call { name: name.clone(), arguments }, is_repeatable))
    }
}
