//! Children's results and questions as a parent's model reads them.
//!
//! They are always JSON, so nothing that a child or its tools wrote can pass for a steer.

use std::collections::BTreeSet;

use musher_protocol::{
    AgentId, AgentResult, DELEGATE_TASK, RUN_WORKFLOW, Seq, Slot, Source, Status, ToolOutput,
    text::{headline, shorten},
};
use serde_json::{Value, json};

use super::reading::{path_of, workflow_for_model};
use crate::{Kernel, state::Phase};

/// What one message holds of each field, shared among its results.
const SUMMARIES_BYTES: usize = 192 << 10;
const OUTPUTS_BYTES: usize = 1 << 20;
const PRINTED_BYTES: usize = 64 << 10;
const FILES: usize = 2000;
const COMMANDS: usize = 1000;
const LOOSE_ENDS: usize = 200;
/// A summary in a crowd gets this much all the same, while the crowd's fit in the larger bound.
const MIN_SUMMARY_BYTES: usize = 1 << 10;
const CROWD_SUMMARIES_BYTES: usize = 1 << 20;

/// What one result holds, however few there are.
const MAX_SUMMARY_BYTES: usize = 48 << 10;
const MAX_SHOWN_FILES: usize = 100;
const MAX_SHOWN_COMMANDS: usize = 20;
const MAX_SHOWN_COMMAND_BYTES: usize = 200;
const MAX_SHOWN_VERIFY_BYTES: usize = 2000;
const MAX_PASSED_VERIFY_CHARS: usize = 160;
/// Of denials, and of open items, each.
const MAX_SHOWN_LOOSE_ENDS: usize = 20;
const MAX_SHOWN_LOOSE_END_BYTES: usize = 400;

/// Of more sub-agents than this that are still at work, a wait gives only the number.
const MAX_SHOWN_UNFINISHED: usize = 10;

/// What each result in a message may show. No result is left out to make room.
struct Share {
    /// Of its summary, its error and its missed steers, each.
    text_bytes: usize,
    question_bytes: usize,
    output_bytes: usize,
    /// Of what `verify` printed, and of its diffstat.
    printed_bytes: usize,
    files: usize,
    commands: usize,
    /// Denials, and open items, each.
    loose_ends: usize,
}

impl Share {
    fn among(results: usize, questions: usize) -> Self {
        let count = results.max(1);
        let floor = MIN_SUMMARY_BYTES.min(CROWD_SUMMARIES_BYTES / count);
        Self {
            text_bytes: (SUMMARIES_BYTES / count).clamp(floor, MAX_SUMMARY_BYTES),
            question_bytes: SUMMARIES_BYTES / questions.max(1),
            // The model's output limit bounds a single one.
            output_bytes: if count == 1 { usize::MAX } else { OUTPUTS_BYTES / count },
            printed_bytes: PRINTED_BYTES / count,
            files: (FILES / count).min(MAX_SHOWN_FILES),
            commands: (COMMANDS / count).min(MAX_SHOWN_COMMANDS),
            loose_ends: (LOOSE_ENDS / count).min(MAX_SHOWN_LOOSE_ENDS),
        }
    }

    /// Cut further, so that a single result fits in a batch of `bytes`.
    fn within(self, bytes: usize) -> Self {
        let (text_bytes, output_bytes) =
            (self.text_bytes.min(bytes / 2), self.output_bytes.min(bytes / 2));
        Self { text_bytes, output_bytes, ..self }
    }
}

impl Kernel {
    /// Finishes a call with the results in `slots` as they stand. What it reports does not come
    /// again as a message.
    pub(super) fn report_slots(&mut self, id: AgentId, index: usize, slots: &[Slot]) {
        let name = &self.call(id, index).call.name;
        if let ([slot], true) = (slots, self.is_workflow(id) || name == RUN_WORKFLOW) {
            return self.report_slot(id, index, slot);
        }
        let has_no_news = |slot: &&Slot| {
            slot.agent()
                .is_some_and(|it| self.is_live(it) && self.state.agent(it).requests.is_empty())
        };
        let unfinished = slots.iter().filter(has_no_news).count();
        // The call that starts them has to give every id.
        let is_crowd =
            unfinished > MAX_SHOWN_UNFINISHED && self.call(id, index).call.name != DELEGATE_TASK;
        let slots = Vec::from_iter(slots.iter().filter(|slot| !(is_crowd && has_no_news(slot))));
        let reported = || slots.iter().copied().filter_map(Slot::agent);
        let askers = reported().filter(|&child| !self.state.agent(child).requests.is_empty());
        let share = Share::among(slots.len(), askers.count());
        let results = slots.iter().enumerate().map(|(task_index, slot)| match slot {
            Slot::Agent(child) => for_model(&self.result_of(*child), &share),
            Slot::Refused(error) => json!({
                "task_index": task_index, "status": Status::Failed, "summary": "",
                "error": shorten(error, share.text_bytes),
            }),
        });
        let mut report = json!({ "results": results.collect::<Vec<_>>() });
        if is_crowd {
            report["outstanding"] = unfinished.into();
        }

        let named = BTreeSet::from_iter(reported());
        let questions = (self.state.agent(id).inbox.new_questions())
            .filter(|(_, question)| named.contains(&question.asker))
            .map(|(mail, _)| mail);
        let mail = reported().filter_map(|child| self.result_mail(id, child)).chain(questions);
        self.finish_call(id, index, ToolOutput::text(report.to_string()), mail.collect());
    }

    /// Finishes a call that is about one task. A script gets the whole result, marked as an error if
    /// a later run should go on with it.
    fn report_slot(&mut self, id: AgentId, index: usize, slot: &Slot) {
        let child = match slot {
            Slot::Agent(child) => *child,
            Slot::Refused(error) => return self.fail_call(id, index, error),
        };
        let result = self.result_of(child);
        let output = if self.is_workflow(id) {
            let is_error = match result.status {
                Status::Completed => false,
                // Its answer did not pass its checks.
                Status::Failed => !self.state.task(child).has_answered(),
                _ => true,
            };
            ToolOutput { is_error, ..ToolOutput::text(json!(result).to_string()) }
        } else {
            ToolOutput::text(for_model(&result, &Share::among(1, 0)).to_string())
        };
        self.finish_call(id, index, output, Vec::from_iter(self.result_mail(id, child)));
    }

    /// The mail that holds the child's latest result, if it is still in this agent's inbox.
    pub(super) fn result_mail(&self, id: AgentId, child: AgentId) -> Option<Seq> {
        let Phase::Ended { mail, .. } = self.state.task(child).phase else { return None };
        self.state.agent(id).inbox.results.contains_key(&mail).then_some(mail)
    }

    /// Tells the agent of the results and questions that no wait has collected.
    pub(crate) fn deliver_news_of_children(&mut self, id: AgentId) {
        let inbox = &self.state.agent(id).inbox;
        let questions = inbox.new_questions().count();
        let (room, mut used) = inbox.batch_bytes().unwrap_or((usize::MAX, 0));
        let share = Share::among(inbox.results.len() + questions, questions).within(room);
        let ended = inbox.results.iter().map(|(&mail, result)| (mail, for_model(result, &share)));
        let batch = ended.take_while(|(_, result)| {
            let is_first = used == 0;
            used += result.to_string().len();
            is_first || used <= room
        });
        let asking = (inbox.new_questions())
            .map(|(mail, question)| (mail, for_model(&self.result_of(question.asker), &share)));
        let (mail, results): (Vec<_>, Vec<_>) = batch.chain(asking).unzip();
        if results.is_empty() {
            return;
        }
        let mut text = String::from("[musher] Reports from your sub-agents, not from the user.");
        if questions > 0 {
            text += " Answer a question with steer_subagent.";
        }
        if let more @ 1.. = inbox.results.len() + questions - results.len() {
            text += &format!(
                " There is no room for all at once: write down what you need of these, and the \
                 other {more} will follow."
            );
        }
        text += &format!("\n{}", json!({ "results": results }));
        self.tell(id, Source::Subagents, text, mail);
    }
}

/// One result, cut down to its share and with empty fields left out.
fn for_model(result: &AgentResult, share: &Share) -> Value {
    if let Some(report) = &result.workflow {
        return workflow_for_model(result, report);
    }
    let mut shown = result.clone();
    let notes = [shown.error.as_mut(), shown.missed_steer.as_mut()];
    for text in notes.into_iter().flatten().chain([&mut shown.summary]) {
        *text = shorten(text, share.text_bytes).into_owned();
    }
    if let Some(question) = &mut shown.question {
        *question = shorten(question, share.question_bytes).into_owned();
    }
    shown.cost.usd = shown.cost.usd.map(|usd| (usd * 1e6).round() / 1e6);
    shown.files_written.truncate(share.files);
    shown.commands.drain(..result.commands.len().saturating_sub(share.commands));
    for run in &mut shown.commands {
        run.command = shorten(&run.command, MAX_SHOWN_COMMAND_BYTES).into_owned();
    }
    shown.denied.truncate(share.loose_ends);
    shown.open_todos.truncate(share.loose_ends);
    for text in shown.denied.iter_mut().map(|it| &mut it.description).chain(&mut shown.open_todos) {
        *text = shorten(text, MAX_SHOWN_LOOSE_END_BYTES).into_owned();
    }
    if let Some(verify) = &mut shown.verify {
        if verify.passed {
            verify.output = verdict_in(&verify.output);
        }
        verify.output =
            shorten(&verify.output, share.printed_bytes.min(MAX_SHOWN_VERIFY_BYTES)).into_owned();
    }
    if let Some(worktree) = &mut shown.worktree {
        worktree.diffstat = shorten(&worktree.diffstat, share.printed_bytes).into_owned();
    }
    // Part of a JSON value would not match its schema.
    let long_output = shown.output.take_if(|it| it.to_string().len() > share.output_bytes);
    let mut value = json!(shown);
    if long_output.is_some() {
        value["output_left_out"] = format!("read {}/output", path_of(result)).into();
    }
    if shown.summary.len() < result.summary.len() {
        value["whole_summary"] = format!("read {}/summary", path_of(result)).into();
    }
    if let Some(fields) = value.as_object_mut() {
        let is_empty = |it: &Value| it.is_null() || it.as_array().is_some_and(Vec::is_empty);
        fields.retain(|name, field| name == "output" || !is_empty(field));
        for (name, left_out) in [
            ("more_files_written", result.files_written.len() - shown.files_written.len()),
            ("earlier_commands", result.commands.len() - shown.commands.len()),
            ("more_denied", result.denied.len() - shown.denied.len()),
            ("more_open_todos", result.open_todos.len() - shown.open_todos.len()),
        ] {
            if left_out > 0 {
                fields.insert(name.into(), left_out.into());
            }
        }
    }
    value
}

/// The one line of a passing check's output that best tells how much was checked.
fn verdict_in(printed: &str) -> String {
    let mut lines = printed.lines().rev().filter(|line| !line.trim().is_empty());
    let counts_passes = |line: &&str| {
        line.contains("pass")
            && !line.contains(" 0 pass")
            && line.contains(|c: char| c.is_ascii_digit())
    };
    let line = lines.clone().find(counts_passes).or_else(|| lines.next());
    headline(line.unwrap_or_default(), MAX_PASSED_VERIFY_CHARS)
}
