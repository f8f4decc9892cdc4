//! Steering and stopping, for the root and sub-agents alike.

use musher_protocol::{AgentId, Status, api::*};

use crate::{Error, Refusal, Session, api::caller::Caller};

const UNKNOWN: Error = Error::Refused(Refusal::UnknownAgent);

impl Handle<SessionSteer> for Caller {
    async fn handle(&self, params: SessionSteer) -> Result<RootSteered, Failure> {
        let (status, text) = steer(&self.session()?, AgentId::ROOT, params).await?;
        Ok(RootSteered { status, text })
    }
}

impl Handle<SubagentSteer> for Caller {
    async fn handle(&self, params: SubagentSteer) -> Result<ChildSteered, Failure> {
        let SubagentSteer { subagent_id, text, now, steer_id } = params;
        let (status, text) = match self.child(&subagent_id).await? {
            Some((session, id)) => {
                steer(&session, id, SessionSteer { text, now, steer_id }).await?
            }
            None => (Acceptance::Rejected, text),
        };
        Ok(ChildSteered { status, subagent_id, text })
    }
}

/// Gives the text that the agent will hear, or else the text that was rejected.
async fn steer(
    session: &Session,
    agent: AgentId,
    SessionSteer { text, now, steer_id }: SessionSteer,
) -> Result<(Acceptance, String), Failure> {
    match session.steer(agent, text.clone(), now == Some(true), steer_id).await {
        Ok(steered) => Ok((Acceptance::Queued, steered.text)),
        // `rejected` tells a client that the agent is gone, and here it is not.
        Err(error @ Error::Refused(Refusal::TooLong { .. } | Refusal::InboxFull)) => {
            Err(error.into())
        }
        Err(Error::Refused(_)) => Ok((Acceptance::Rejected, text)),
        Err(error) => Err(error.into()),
    }
}

impl Handle<AgentSteer> for Caller {
    async fn handle(&self, params: AgentSteer) -> Result<SteerQueued, Failure> {
        let (session, agent) = self.agent(params.subagent_id).await?.ok_or(UNKNOWN)?;
        let steered = session.steer(agent, params.text, params.now == Some(true), None).await?;
        Ok(SteerQueued { steer_id: steered.steer_id })
    }
}

impl Handle<SteerWithdraw> for Caller {
    async fn handle(&self, params: SteerWithdraw) -> Result<Withdrawal, Failure> {
        let (session, agent) = self.agent(params.subagent_id).await?.ok_or(UNKNOWN)?;
        let withdrawn = session.command(move |it| it.withdraw_steer(agent, &params.steer_id));
        Ok(Withdrawal { withdrawn: withdrawn.await? })
    }
}

impl Handle<AgentInterruptTurn> for Caller {
    async fn handle(&self, params: AgentInterruptTurn) -> Result<TurnInterrupted, Failure> {
        let interrupted = match self.agent(params.subagent_id).await? {
            Some((session, agent)) => session.command(move |kernel| kernel.halt(agent)).await?,
            None => false,
        };
        Ok(TurnInterrupted { interrupted })
    }
}

impl Handle<AgentStop> for Caller {
    async fn handle(&self, params: AgentStop) -> Result<Stopped, Failure> {
        let (session, agent) = self.agent(params.subagent_id).await?.ok_or(UNKNOWN)?;
        // Otherwise its process would stay for whoever is attached, or for its jobs.
        let closes = agent.is_root() && session.is_in_background();
        let Some(stopping) = session.stop(agent).await? else {
            if closes {
                return Ok(Stopped { status: session.close().await?.status });
            }
            let error = match session.result(agent).await? {
                _ if agent.is_root() => {
                    Error::usage("the session is idle; there is nothing to stop")
                }
                Some(result) => Refusal::Ended(result.status).into(),
                None => UNKNOWN,
            };
            return Err(error.into());
        };
        self.step_aside();
        let cause =
            "the agent was told to stop but has not ended; `musher ps` shows what it waits on";
        let status = stopping.ended().await.ok_or_else(|| Reason::Busy.because(cause))?;
        if closes {
            session.close().await?;
        }
        Ok(Stopped { status })
    }
}

impl Handle<SessionInterrupt> for Caller {
    async fn handle(&self, _: SessionInterrupt) -> Result<Stopped, Failure> {
        if self.session()?.stop_tree().await? {
            return Ok(Stopped { status: Status::Interrupted });
        }
        Err(Reason::Busy.because("the tree was told to stop but has not ended; wait for tree.idle"))
    }
}
