//! Work that begins before anything needs it, at most once, and ends with the session.

use std::sync::{Mutex, Once};

use futures_util::future::OptionFuture;
use musher_host::task::Task;
use musher_protocol::lock;
use tokio_util::sync::CancellationToken;

pub(crate) struct HeadStart {
    start: Once,
    task: Mutex<Option<Task<()>>>,
    /// The work should watch it.
    pub(crate) cancel: CancellationToken,
}

impl HeadStart {
    pub(crate) fn new() -> Self {
        Self { start: Once::new(), task: Mutex::default(), cancel: CancellationToken::new() }
    }

    pub(crate) fn begin(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.start.call_once(|| *lock(&self.task) = Some(Task::spawn(work)));
    }

    pub(crate) async fn close(&self) {
        self.cancel.cancel();
        let task = lock(&self.task).take();
        OptionFuture::from(task).await;
    }
}
