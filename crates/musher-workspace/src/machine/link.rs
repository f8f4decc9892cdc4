//! The coordinator's end of a connection: any number of requests at once, with the files between.

use std::{
    collections::HashMap,
    future::pending,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use musher_protocol::{lock, text::shorten};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    host::Failure,
    job::Connection,
    mirror::Mirror,
    wire::{Answer, Frame, Order, Reply, Request},
};

/// Orders that wait to be written. Further senders wait.
const MAX_QUEUED_ORDERS: usize = 64;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// The ways to reach into a request.
#[derive(Default)]
pub(crate) struct Controls {
    pub(crate) cancel: CancellationToken,
    pub(crate) detach: CancellationToken,
}

pub(super) struct Link {
    orders: mpsc::Sender<Order>,
    open: Mutex<HashMap<u64, Open>>,
    next: AtomicU64,
    /// Cancelled once no reply can come.
    pub(super) closed: CancellationToken,
}

struct Open {
    reply: oneshot::Sender<Result<Answer, String>>,
    /// The descriptions of what the person has approved for it.
    approved: Vec<String>,
}

/// Gives a request up, unless it has had its reply.
struct Withdrawal<'a>(&'a Link, u64);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Self(link, id) = *self;
        if lock(&link.open).remove(&id).is_some() {
            _ = link.orders.try_send(Order::Cancel(id));
        }
    }
}

impl Link {
    /// A link, and the work that carries it. That ends with the connection, and says why.
    pub(super) fn over(
        (mut inlet, mut outlet): Connection,
        mirror: Option<Arc<Mirror>>,
    ) -> (Arc<Self>, impl Future<Output = String>) {
        let (orders, mut queue) = mpsc::channel(MAX_QUEUED_ORDERS);
        let (open, next, closed) = Default::default();
        let link = Arc::new(Self { orders, open, next, closed });
        let (own, outgoing) = (Arc::clone(&link), mirror.clone());
        let write = async move {
            while let Some(order) = outlet.during(queue.recv()).await? {
                // Files wait until the worker has had the offer.
                if let Order::Ask(_, request) = &order
                    && !matches!(request, Request::Start(_) | Request::Offer(_))
                    && let Some(mirror) = &outgoing
                    && outlet.during(mirror.has_news()).await?
                {
                    outlet.send_changes(&mirror.ledger).await?;
                }
                outlet.send(order).await?;
            }
            pending().await
        };
        let read = async move {
            loop {
                match (inlet.frame::<Reply>().await?, &mirror) {
                    (Frame::Message((id, answer)), _) => own.settle(id, answer),
                    (Frame::Changes(batch), Some(mirror)) => {
                        mirror.take(batch, own.approved()).await
                    }
                    (Frame::Changes(_) | Frame::Ping, _) => {}
                }
            }
        };
        let carry = async {
            let ended: Result<(), String> = tokio::select! { it = read => it, it = write => it };
            // A worker that cannot start says why and then closes, and its asker is to hear that.
            tokio::task::yield_now().await;
            ended.err().unwrap_or_default()
        };
        (link, carry)
    }

    pub(super) async fn ask(&self, request: Request) -> Result<Answer, Failure> {
        self.ask_with(request, &Controls::default()).await
    }

    pub(super) async fn ask_with(
        &self,
        request: Request,
        controls: &Controls,
    ) -> Result<Answer, Failure> {
        let approved = match &request {
            Request::Tool(it) => {
                it.rights.approved.iter().map(|it| it.description.clone()).collect()
            }
            _ => Vec::new(),
        };
        let (id, (reply, replied)) = (self.next.fetch_add(1, Relaxed), oneshot::channel());
        lock(&self.open).insert(id, Open { reply, approved });
        let _withdrawal = Withdrawal(self, id);
        let relay = async |token: &CancellationToken, order| {
            token.cancelled().await;
            _ = self.orders.send(order).await;
        };
        let send = async {
            _ = self.orders.send(Order::Ask(id, request)).await;
            let Controls { cancel, detach } = controls;
            tokio::join!(relay(cancel, Order::Cancel(id)), relay(detach, Order::Detach(id)));
            pending().await
        };
        tokio::select! {
            biased;
            Ok(answer) = replied => {
                answer.map_err(|cause| Failure::Fatal(shorten(&cause, MAX_ERROR_BYTES).into()))
            }
            () = self.closed.cancelled() => Err(Failure::Lost("the connection closed".into())),
            never = send => never,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        lock(&self.open).is_empty()
    }

    fn settle(&self, id: u64, answer: Result<Answer, String>) {
        if let Some(Open { reply, .. }) = lock(&self.open).remove(&id) {
            _ = reply.send(answer);
        }
    }

    fn approved(&self) -> Vec<String> {
        lock(&self.open).values().flat_map(|open| open.approved.clone()).collect()
    }
}
