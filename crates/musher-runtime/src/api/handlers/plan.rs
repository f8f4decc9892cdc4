//! Plan, then do.

use musher_kernel::Kernel;
use musher_protocol::api::*;
use musher_workspace::Effort;

use crate::api::caller::Caller;

impl Handle<PlanBegin> for Caller {
    async fn handle(&self, _: PlanBegin) -> Result<ModeInForce, Failure> {
        Ok(ModeInForce { mode: self.session()?.command(Kernel::begin_planning).await? })
    }
}

impl Handle<PlanCancel> for Caller {
    async fn handle(&self, _: PlanCancel) -> Result<ModeInForce, Failure> {
        Ok(ModeInForce { mode: self.session()?.command(Kernel::cancel_planning).await? })
    }
}

impl Handle<PlanApprove> for Caller {
    async fn handle(&self, params: PlanApprove) -> Result<ModeInForce, Failure> {
        let session = self.session()?;
        session.services.look_for_secrets(Effort::Routine).await;
        let plan = session.services.masked(params.text);
        let mode = session.command(move |kernel| kernel.approve_plan(&plan, params.mode)).await?;
        Ok(ModeInForce { mode })
    }
}
