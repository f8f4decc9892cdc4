//! The person's own commands.

use std::sync::{Arc, Mutex};

use musher_kernel::Kernel;
use musher_protocol::{PersonsCommand, api::*, lock};
use musher_workspace::{Signals, request::RunForPerson};
use tokio_util::sync::CancellationToken;

use crate::{Error, api::caller::Caller};

/// Stops the commands that a session is running for the person, as its closing does.
#[derive(Default)]
struct Stop(Mutex<Option<CancellationToken>>);

impl Handle<ShellRun> for Caller {
    async fn handle(&self, ShellRun { command }: ShellRun) -> Result<PersonsCommand, Failure> {
        let session = self.session()?;
        let cancel = lock(&session.state::<Stop>().0)
            .get_or_insert_with(|| session.closing.child_token())
            .child_token();
        let services = Arc::clone(&session.services);
        let run = async move {
            let request = RunForPerson { command, cwd: services.cwd.clone() };
            services.workspace.run(request, Signals { cancel, ..Signals::default() }).await
        };
        let tell = |kernel: &mut Kernel, ran: Option<Result<PersonsCommand, String>>| {
            let ran = ran.ok_or(Error::Crashed)?.map_err(Error::Usage)?;
            kernel.tell_of_command(ran.clone())?;
            Ok::<_, Error>(ran)
        };
        self.step_aside();
        Ok(session.chore(|_| Ok(run), tell).await??)
    }
}

impl Handle<ShellStop> for Caller {
    async fn handle(&self, _: ShellStop) -> Result<ShellStopped, Failure> {
        lock(&self.session()?.state::<Stop>().0).take().inspect(|token| token.cancel());
        Ok(ShellStopped {})
    }
}
