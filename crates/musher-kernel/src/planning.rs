//! Plan, then do: the root proposes a plan in a read-only session, and the person approves it.

use musher_protocol::{AgentId, Mode, Record, Seq, limits::MAX_PLAN_BYTES, text::fenced};

use crate::{Configuration, Kernel, Refusal};

const APPROVAL: &str = "I approve this plan. Carry it out.";
const PRECEDENCE: &str = "I may have edited it, and it replaces every earlier version. If a step \
                          cannot work, say so before you depart from it.";

impl Kernel {
    /// Makes the session read-only, and has the root plan.
    pub fn begin_planning(&mut self) -> Result<Mode, Refusal> {
        self.check_power()?;
        if self.state.mode_before_planning.is_none() {
            self.record(AgentId::ROOT, Record::Planning(Some(self.state.mode)));
        }
        self.set_mode(Mode::ReadOnly)
    }

    /// Sees to it that the end of the planning brings back no more than `mode`.
    pub fn limit_planning(&mut self, mode: Mode) {
        if self.state.mode_before_planning.is_some_and(|before| before > mode) {
            self.record(AgentId::ROOT, Record::Planning(Some(mode)));
        }
    }

    /// Goes back to the mode from before the planning.
    pub fn cancel_planning(&mut self) -> Result<Mode, Refusal> {
        self.check_power()?;
        let before = self.state.mode_before_planning.ok_or(Refusal::NotPlanning)?;
        self.end_planning();
        self.set_mode(before)
    }

    /// Has the idle root carry out `plan`, in `mode` or else in the one from before the planning.
    pub fn approve_plan(&mut self, plan: &str, mode: Option<Mode>) -> Result<Mode, Refusal> {
        Refusal::check_text(plan, MAX_PLAN_BYTES)?;
        self.check_free()?;
        let before = self.state.mode_before_planning.ok_or(Refusal::NotPlanning)?;
        if self.is_live(AgentId::ROOT) {
            return Err(Refusal::Busy);
        }
        self.end_planning();
        let mode = self.set_mode(mode.unwrap_or(before))?;
        // A model wrote it, and in a fence its URLs do not count as the person's.
        let prompt = format!("{APPROVAL}\n\n{}\n{PRECEDENCE}", fenced("markdown", plan));
        self.begin_on(prompt.clone().into());
        self.record(AgentId::ROOT, Record::PlanApproved(prompt));
        Ok(mode)
    }

    pub(crate) fn end_planning(&mut self) {
        if self.state.mode_before_planning.is_some() {
            self.record(AgentId::ROOT, Record::Planning(None));
        }
    }

    /// Adds to a summary of the root's history before `kept_from` what it lacks about plans.
    pub(crate) fn carry_plan(&self, summary: &mut String, kept_from: Seq) {
        if let Some(duty) = self.state.planning_duty() {
            *summary += &format!("\n\n{duty}");
        } else if let Some((seq, prompt)) = self.state.plans.last_key_value()
            && *seq < kept_from
            && !summary.contains(prompt)
        {
            let lead = "The user's latest plan, in full. It holds unless they said otherwise later";
            *summary += &format!("\n\n{lead}:\n<given>\n{prompt}\n</given>");
        }
    }

    fn set_mode(&mut self, mode: Mode) -> Result<Mode, Refusal> {
        self.configure(Configuration { mode: Some(mode), ..Configuration::default() })?;
        Ok(mode)
    }
}
