//! Compaction. The model summarises the conversation; what the kernel knows, it adds itself.

use std::{collections::BTreeSet, sync::Arc};

use musher_protocol::{AgentId, Compaction, Profile, Record, Seq, TodoItem, text::shorten};
use serde_json::{Value, json};

use crate::{Kernel, Refusal, state::Phase};

/// Files, commands and sub-agents of each kind that are carried over.
const MAX_CARRIED: usize = 20;
/// Bytes of each goal or command. What is carried over must leave room in a small context window.
const MAX_LINE_BYTES: usize = 160;
/// Bytes of open questions, shared among them.
const QUESTIONS_BYTES: usize = 4000;
const MAX_TODO_BYTES: usize = 4000;

impl Kernel {
    /// Checks that the person may compact the root's history now. Gives a mark for
    /// [`Kernel::end_compaction`].
    pub fn begin_compaction(&self) -> Result<Seq, Refusal> {
        self.check_power()?;
        let root = self.state.agent(AgentId::ROOT);
        match root.task.phase {
            Phase::Unprompted => Ok(root.compacted),
            Phase::Ended { mail, .. } => Ok(mail.max(root.compacted)),
            Phase::Queued | Phase::Working | Phase::Ending { .. } => Err(Refusal::Busy),
        }
    }

    /// The root's system prompt and tools.
    pub fn root_profile(&self) -> Arc<Profile> {
        Arc::clone(self.state.profile_of(AgentId::ROOT))
    }

    /// Applies the person's compaction, unless another or a task has come between: the summary
    /// may then have been made of a history whose last calls had no results yet.
    pub fn end_compaction(&mut self, mark: Seq, compaction: Compaction) -> Result<(), Refusal> {
        if self.begin_compaction()? != mark {
            return Err(Refusal::Busy);
        }
        self.take_compaction(AgentId::ROOT, compaction);
        Ok(())
    }

    pub(crate) fn take_compaction(&mut self, id: AgentId, mut compaction: Compaction) {
        compaction.unseen = self.state.agent(id).inbox.unseen_before(compaction.kept_from);
        if id.is_root() {
            self.carry_plan(&mut compaction.summary, compaction.kept_from);
        }
        if let Some(duties) = self.duties(id) {
            compaction.summary += &format!("\n\nAs the runtime has it:\n{duties}");
        }
        self.record(id, Record::Compacted(compaction));
    }

    /// What the agent is still responsible for, if anything.
    fn duties(&self, id: AgentId) -> Option<Value> {
        let agent = self.state.agent(id);
        let (children, left_out) = self.carried_children(id);
        let (task, todo) = (&agent.task, TodoItem::write_all(&agent.todo));
        let commands = latest(&task.commands).iter().map(|run| {
            json!({ "command": shorten(&run.command, MAX_LINE_BYTES), "exit_code": run.exit_code })
        });
        let mut duties = json!({
            "todo": shorten(&todo, MAX_TODO_BYTES).lines().collect::<Vec<_>>(),
            "subagents (wait_subagents gives any result again)": children,
            "instructions": task.instructions,
            "surroundings now": Vec::from_iter(agent.surveyed.iter().map(|(_, text)| text)),
            "warnings": Vec::from_iter(task.warnings.values()),
            "files_written": latest(&task.files_written),
            "commands": commands.collect::<Vec<_>>(),
        });
        let fields = duties.as_object_mut()?;
        fields.retain(|_, list| list.as_array().is_some_and(|list| !list.is_empty()));
        if left_out > 0 {
            fields.insert("more subagents that are live or unmerged".into(), left_out.into());
        }
        if self.state.has_moved && self.state.worktree_around(id).is_none() {
            let moved_to = self.state.workspace_of(id).display().to_string();
            fields.insert("the project has moved to".into(), moved_to.into());
        }
        (!fields.is_empty()).then_some(duties)
    }

    /// The children to name, oldest first, and how many live or unmerged ones find no room.
    fn carried_children(&self, id: AgentId) -> (Vec<Value>, usize) {
        let agent = self.state.agent(id);
        let has_work = |child: &AgentId| self.state.agent(*child).worktree.is_some();
        let askers = agent.inbox.questions.values().map(|question| question.asker);
        let mut carried = BTreeSet::from_iter(askers.take(MAX_CARRIED));
        let question_bytes = QUESTIONS_BYTES / carried.len().max(1);
        carried.extend(agent.live_children().take(MAX_CARRIED));
        carried.extend(agent.children.iter().copied().rev().filter(has_work).take(MAX_CARRIED));
        carried.extend(latest(&agent.children));

        let (named, others): (Vec<AgentId>, Vec<AgentId>) =
            agent.children.iter().partition(|child| carried.contains(*child));
        let describe = |child: AgentId| {
            let mut about = json!({
                "subagent_id": child,
                "goal": shorten(&self.state.task(child).goal, MAX_LINE_BYTES),
                "status": self.status(child),
            });
            if let Some(question) = &self.result_of(child).question {
                about["question"] = json!(shorten(question, question_bytes));
            }
            if has_work(&child) {
                about["has_unmerged_work"] = json!(true);
            }
            about
        };
        let left_out = others.into_iter().filter(|child| has_work(child) || self.is_live(*child));
        (named.into_iter().map(describe).collect(), left_out.count())
    }
}

fn latest<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(MAX_CARRIED)..]
}
