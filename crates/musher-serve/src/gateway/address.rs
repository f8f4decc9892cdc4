//! Where the gateway listens.

use std::{path::PathBuf, str::FromStr};

use url::Url;

use super::websocket::PATH;

/// What `--listen` names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// The path of a Unix socket.
    Unix(PathBuf),
    /// `HOST:PORT` for WebSocket.
    WebSocket(String),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(path) = text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            return Ok(Self::Unix(path.into()));
        }
        let url = Url::parse(text).ok().filter(|url| {
            url.scheme() == "ws" && url.query().is_none() && ["/", PATH].contains(&url.path())
        });
        let place =
            url.and_then(|url| Some(format!("{}:{}", url.host()?, url.port_or_known_default()?)));
        place.map(Self::WebSocket).ok_or("write unix:PATH or ws://HOST:PORT")
    }
}
