//! The ports on which a background job listens, and their doubles on the host.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use musher_host::{Family, task};
use tokio::{sync::watch, time::sleep};

use super::listener::{Listener, Side};
use crate::settings::Announce;

/// Ports of one job that are forwarded.
const MAX_PORTS: usize = 16;
/// The pause between looks grows by half from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(2));

/// One job's servers.
pub(crate) struct Ports {
    side: Side,
    processes: Family,
    servers: watch::Sender<Vec<Server>>,
    announce: Announce,
    /// How the person knows the job.
    name: String,
    /// Whether the person is on another machine.
    is_far: bool,
}

struct Server {
    /// Where the job's fellow commands reach it.
    inside: SocketAddr,
    /// It outlasts a restart of the server, so that a browser's tab stays good.
    forward: Option<Listener>,
    is_listening: bool,
    /// Whether the model has yet to hear of it.
    is_news: bool,
}

impl Server {
    fn outside(&self) -> SocketAddr {
        self.forward.as_ref().map_or(self.inside, |forward| forward.address)
    }
}

impl Ports {
    pub(crate) fn new(
        side: Side,
        processes: Family,
        name: String,
        announce: Announce,
        is_far: bool,
    ) -> Self {
        Self { side, processes, servers: watch::Sender::default(), announce, name, is_far }
    }

    /// Tells the person `news` of the job.
    pub(crate) fn announce(&self, news: &str) {
        (self.announce)(format!("{} {news}", self.name));
    }

    /// Keeps looking. The kernel tells nobody that a process has begun to listen.
    pub(crate) async fn follow(&self) -> Infallible {
        let mut pause = PAUSES.0;
        loop {
            sleep(pause).await;
            self.look().await;
            pause = pause.mul_f32(1.5).min(PAUSES.1);
        }
    }

    /// Forwards each port that is new.
    pub(crate) async fn look(&self) {
        let processes = self.processes;
        let mut found = Vec::from_iter(
            task::blocking(move || processes.listeners()).await.into_iter().filter_map(reachable),
        );
        // Of a server that has both families, the IPv4 address is kept.
        found.sort_unstable_by_key(|address| (address.port(), address.is_ipv6()));
        found.dedup_by_key(|address| address.port());
        self.servers.send_modify(|servers| {
            for server in &mut *servers {
                server.is_listening = found.contains(&server.inside);
            }
            found.retain(|&address| servers.iter().all(|server| server.inside != address));
            for inside in found.into_iter().take(MAX_PORTS - servers.len()) {
                // What cannot be forwarded now is tried again at the next look.
                let Ok(forward) = self.forward(inside) else { continue };
                let server = Server { inside, forward, is_listening: true, is_news: true };
                self.announce(&format!(
                    "is serving port {} at http://{}",
                    inside.port(),
                    server.outside()
                ));
                servers.push(server);
            }
        });
    }

    fn forward(&self, inside: SocketAddr) -> std::io::Result<Option<Listener>> {
        if self.side.0.is_none() {
            return Ok(None);
        }
        let (side, any_port) = (self.side.clone(), (Ipv4Addr::LOCALHOST, 0).into());
        let connect = move || {
            let side = side.clone();
            async move {
                match side.connect(inside).await {
                    Err(_) => side.connect((Ipv6Addr::LOCALHOST, inside.port()).into()).await,
                    connected => connected,
                }
            }
        };
        Listener::relaying(tokio::net::TcpSocket::new_v4()?, any_port, connect).map(Some)
    }

    /// Waits until the job listens.
    pub(crate) async fn wait_for_one(&self) {
        // It fails only without a sender, and `self` has the sender.
        let _ = self.servers.subscribe().wait_for(|servers| !servers.is_empty()).await;
    }

    /// A line for the model on each port that it has not heard of.
    pub(crate) fn take_news(&self) -> Vec<String> {
        let mut lines = Vec::new();
        self.servers.send_modify(|servers| {
            for server in servers.iter_mut().filter(|it| it.is_news && it.is_listening) {
                server.is_news = false;
                let port = server.inside.port();
                let browser = format!(" The user's browser reaches it at http://{}.", server.outside());
                lines.push(format!(
                    "[Listening on port {port}: use http://localhost:{port} in commands and `fetch`.{}]",
                    if self.is_far { "" } else { &browser },
                ));
            }
        });
        lines
    }

    /// The host's address of the server with `port`: the port that the person was given or, for one
    /// who `shares_loopback`, its own.
    pub(crate) fn address_for(&self, port: u16, shares_loopback: bool) -> Option<SocketAddr> {
        let is_named = |it: &&Server| {
            it.outside().port() == port || (shares_loopback && it.inside.port() == port)
        };
        self.servers
            .borrow()
            .iter()
            .filter(|it| it.is_listening)
            .find(is_named)
            .map(Server::outside)
    }

    /// Frees the host's ports.
    pub(crate) fn close(&self) {
        self.servers.send_modify(Vec::clear);
    }
}

/// The loopback address at which a socket that is bound to `bound` answers.
fn reachable(bound: SocketAddr) -> Option<SocketAddr> {
    let address = match bound.ip().to_canonical() {
        // `::` usually takes IPv4 too, and a container may have no `::1`.
        address if address.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        address => address,
    };
    address.is_loopback().then(|| (address, bound.port()).into())
}
