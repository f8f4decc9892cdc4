//! What runs in a session's folder once its process has been killed.

use crate::{
    args::{Global, NoArguments},
    context::Context,
    exit::Failure,
};

pub(crate) async fn execute(global: &Global, _: NoArguments) -> Result<(), Failure> {
    let context = Context::new(global)?;
    let runtime = context.start_reader()?;
    let rescued = runtime.rescue(context.cwd).await;
    runtime.shut_down().await;
    Ok(rescued?)
}
