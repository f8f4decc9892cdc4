//! `musher acp`: sessions inside an editor.

use crate::{
    args::{Global, NoArguments},
    exit::{Exit, Failure},
    serving::serve,
};

pub(crate) async fn execute(global: &Global, _: NoArguments) -> Result<Exit, Failure> {
    serve(global, async |_, runtime| {
        musher_serve::acp::serve(runtime).await;
        Ok(())
    })
    .await
}
