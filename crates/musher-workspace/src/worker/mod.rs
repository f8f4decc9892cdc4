//! `musher workspace --stdio`: one workspace, served to a coordinator on another machine.

mod station;

use std::{collections::HashMap, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use musher_protocol::limits::duration;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
    task::JoinSet,
};

use self::station::Station;
use crate::{
    Signals,
    machine::wire::{Answer, Frame, GREETING, Inlet, Order, Outlet, Reply, Request, VERSION},
};

/// How long the coordinator has to send its terms, which set the limit from then on.
const FIRST_PATIENCE: Duration = Duration::from_secs(60);
/// Replies that wait to be written. Further ones wait with their requests.
const MAX_QUEUED_REPLIES: usize = 16;

/// Serves until the input ends or falls silent, or `stop` is ready. No process or file is left
/// then. No agent may reach the `guarded` paths.
pub async fn serve_workspace(
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    guarded: Vec<PathBuf>,
    stop: impl Future<Output = ()>,
) -> Result<(), String> {
    let (mut inlet, mut stop) = (Inlet::new(input, FIRST_PATIENCE), pin!(stop));
    let mut outlet = Outlet::new(output, FIRST_PATIENCE);
    outlet.write(format!("{GREETING}{VERSION}\n").as_bytes()).await?;
    let first = tokio::select! { first = inlet.frame() => first, () = &mut stop => return Ok(()) };
    let Ok(Frame::Message(Order::Ask(id, Request::Start(terms)))) = first else {
        return Err("no coordinator spoke; a Musher on another machine runs this command".into());
    };
    let patience = duration(terms.lost_after_s);
    (inlet.patience, outlet.patience) = (patience, patience);
    let (station, facts) = match outlet.during(Station::open(*terms, guarded)).await? {
        Ok((station, facts)) => (Arc::new(station), facts),
        Err(cause) => return outlet.send(Reply::from((id, Err(cause)))).await,
    };

    let (replies, mut queue) = mpsc::channel(MAX_QUEUED_REPLIES);
    _ = replies.send((id, Ok(Answer::Started(facts)))).await;
    let write = async {
        while let Some(reply) = outlet.during(queue.recv()).await? {
            outlet.send_changes(&station.ledger).await?;
            outlet.send(reply).await?;
        }
        Ok::<_, String>(())
    };
    let mut requests = Requests { tasks: JoinSet::new(), signals: HashMap::new(), replies };
    // However the connection ends, nobody is left to tell.
    tokio::select! { _ = requests.take(&station, &mut inlet) => {}, _ = write => {}, () = stop => {} }
    requests.signals.values().for_each(|signals| signals.cancel.cancel());
    requests.tasks.shutdown().await;
    station.close().await;
    Ok(())
}

/// Those that are being carried out.
struct Requests {
    tasks: JoinSet<u64>,
    signals: HashMap<u64, Signals>,
    replies: mpsc::Sender<Reply>,
}

impl Requests {
    async fn take(
        &mut self,
        station: &Arc<Station>,
        inlet: &mut Inlet<impl AsyncRead + Unpin>,
    ) -> Result<(), String> {
        loop {
            let frame = inlet.frame().await?;
            while let Some(Ok(id)) = self.tasks.try_join_next() {
                self.signals.remove(&id);
            }
            match frame {
                Frame::Ping => {}
                Frame::Changes(batch) => station.take(batch).await,
                Frame::Message(Order::Ask(id, request)) => self.start(station, id, request),
                Frame::Message(Order::Cancel(id)) => {
                    self.signals.get(&id).inspect(|signals| signals.cancel.cancel());
                }
                Frame::Message(Order::Detach(id)) => {
                    self.signals.get(&id).inspect(|signals| signals.detach.cancel());
                }
            }
        }
    }

    fn start(&mut self, station: &Arc<Station>, id: u64, request: Request) {
        let signals = self.signals.entry(id).or_default().clone();
        let (station, replies) = (Arc::clone(station), self.replies.clone());
        self.tasks.spawn(async move {
            let answer = std::panic::AssertUnwindSafe(station.answer(request, signals));
            let answer = answer.catch_unwind().await;
            _ = replies.send((id, answer.unwrap_or(Err("It hit a bug in Musher.".into())))).await;
            id
        });
    }
}
