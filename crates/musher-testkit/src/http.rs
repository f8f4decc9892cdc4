//! Just enough HTTP/1.1, written by hand so that a script decides when each byte is sent.

use std::{
    io::{self, Write},
    pin::pin,
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsAcceptor;

use crate::{Gate, Response, response::Action};

const MAX_HEADERS: usize = 64;
const READ_BYTES: usize = 16 << 10;
const KEEP_ALIVE_PERIOD: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(crate) struct HttpRequest {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: String,
}

trait Socket: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Socket for T {}

pub(crate) struct Connection {
    stream: Box<dyn Socket>,
    incoming: Vec<u8>,
    /// Chunks between two gates go out in one write.
    outgoing: Vec<u8>,
}

impl Connection {
    pub(crate) async fn new(stream: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let stream: Box<dyn Socket> = match tls {
            Some(tls) => Box::new(tls.accept(stream).await?),
            None => Box::new(stream),
        };
        Ok(Self { stream, incoming: Vec::new(), outgoing: Vec::new() })
    }

    pub(crate) async fn read_request(&mut self) -> io::Result<HttpRequest> {
        let (mut request, head_bytes) = loop {
            match parse_head(&self.incoming)? {
                Some(head) => break head,
                None => self.read_more().await?,
            }
        };
        let length = request.headers.iter().find(|(name, _)| name == "content-length");
        let end = head_bytes + length.and_then(|(_, value)| value.parse().ok()).unwrap_or(0);
        while self.incoming.len() < end {
            self.read_more().await?;
        }
        request.body = String::from_utf8_lossy(&self.incoming[head_bytes..end]).into_owned();
        self.incoming.drain(..end);
        Ok(request)
    }

    /// An error means that the connection is over, by the client's choice or the script's.
    pub(crate) async fn respond(&mut self, head: &Response, body: Vec<Action>) -> io::Result<()> {
        if let Some(gate) = &head.header_gate {
            self.hold(gate, false).await?;
        }
        write!(self.outgoing, "HTTP/1.1 {} Scripted\r\n", head.status)?;
        for (name, value) in &head.headers {
            write!(self.outgoing, "{name}: {value}\r\n")?;
        }
        self.outgoing.extend(b"transfer-encoding: chunked\r\n\r\n");
        for action in body {
            match action {
                Action::Send(chunk) => self.queue_chunk(&chunk)?,
                Action::Hold(gate) => self.hold(&gate, false).await?,
                Action::KeepAlive(gate) => self.hold(&gate, true).await?,
                Action::Cut => {
                    self.flush().await?;
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
            }
        }
        self.outgoing.extend(b"0\r\n\r\n");
        self.flush().await
    }

    async fn hold(&mut self, gate: &Gate, keep_alive: bool) -> io::Result<()> {
        let flushed = self.flush().await;
        gate.note_reached();
        let held = async {
            flushed?;
            let mut pass = pin!(gate.pass());
            loop {
                tokio::select! {
                    biased;
                    () = &mut pass => return Ok(()),
                    read = self.read_more() => read?,
                    () = tokio::time::sleep(KEEP_ALIVE_PERIOD), if keep_alive => {
                        self.queue_chunk(": keep-alive\n\n")?;
                        self.flush().await?;
                    }
                }
            }
        };
        held.await.inspect_err(|_| gate.note_hung_up())
    }

    fn queue_chunk(&mut self, chunk: &str) -> io::Result<()> {
        // An empty chunk would end the body.
        if chunk.is_empty() {
            return Ok(());
        }
        write!(self.outgoing, "{:x}\r\n{chunk}\r\n", chunk.len())
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.outgoing)).await?;
        self.stream.flush().await
    }

    async fn read_more(&mut self) -> io::Result<()> {
        self.incoming.reserve(READ_BYTES);
        match self.stream.read_buf(&mut self.incoming).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

/// A request without its body, and the length of its head.
fn parse_head(bytes: &[u8]) -> io::Result<Option<(HttpRequest, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head_bytes) = head.parse(bytes).map_err(io::Error::other)?
    else {
        return Ok(None);
    };
    let headers = head.headers.iter().map(|header| {
        (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
    });
    let request = HttpRequest {
        method: head.method.unwrap_or_default().into(),
        path: head.path.unwrap_or_default().into(),
        headers: headers.collect(),
        body: String::new(),
    };
    Ok(Some((request, head_bytes)))
}
