//! Sends one request and reads its response, within the deadlines.

use std::time::{Duration, SystemTime};

use musher_protocol::{Reply, limits};
use reqwest::{
    RequestBuilder, Response,
    header::{CONTENT_TYPE, HeaderName, LOCATION},
};
use tokio::{
    task::coop::consume_budget,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    complaint::{Complaint, MAX_ERROR_BODY_BYTES},
    decode::{Decoding, Stage},
    failure::Failure,
    recording::Recording,
    transport::Provider,
};

/// How long a request may stall. Time queued for a provider slot, or held back, does not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Deadlines {
    /// Without any bytes from the server.
    pub idle: Duration,
    /// Without any text, reasoning or tool call.
    pub progress: Duration,
}

/// How long token counts may lag behind the finish reason, and an error's body behind its status.
const EPILOGUE_WAIT: Duration = Duration::from_secs(5);
/// How long the end of the body may lag behind the last event. Only a connection whose body was
/// read to its end goes back to the pool.
const DRAIN_WAIT: Duration = Duration::from_millis(250);

pub(crate) async fn run(
    request: RequestBuilder,
    provider: &Provider,
    mut decoding: Decoding<'_>,
    deadlines: Deadlines,
    recording: &mut Recording,
    on_start: impl FnOnce(),
) -> Result<Reply, Failure> {
    let mut watch = Watch::start(deadlines, Instant::now());
    let response = watch.guard(request.send()).await?.map_err(Failure::Send)?;
    provider.learn_from(response.headers());
    let mut response = accepted(response, deadlines.idle, recording).await?;
    let claims_stream =
        header(&response, CONTENT_TYPE).is_some_and(|it| it.contains("event-stream"));
    let mut on_start = Some(on_start);
    watch.note(Instant::now(), &decoding);

    while decoding.stage() != Stage::Ended {
        // Reads of an HTTP/2 stream's backlog are all ready, and would never let a listener run.
        consume_budget().await;
        let read = watch.guard(response.chunk()).await;
        match read.and_then(|read| read.map_err(Failure::Cut)) {
            Ok(Some(bytes)) => {
                recording.note_body(&bytes);
                decoding.feed(&bytes)?;
            }
            Ok(None) => return decoding.end(claims_stream),
            // The reply is whole and paid for. Only its token counts can be missing.
            Err(_) if decoding.stage() == Stage::Finished => return decoding.into_reply(),
            Err(failure) => return Err(failure),
        }
        if let Some(on_start) = on_start.take_if(|_| decoding.has_events()) {
            on_start();
        }
        if !claims_stream && decoding.is_long_without_events() {
            return decoding.end(claims_stream);
        }
        watch.note(Instant::now(), &decoding);
    }
    let drain = async { while let Ok(Some(_)) = response.chunk().await {} };
    let _ = timeout(DRAIN_WAIT, drain).await;
    decoding.into_reply()
}

/// `response`, if its status is a success. Otherwise its body has at most `wait` to say why not.
pub(crate) async fn accepted(
    mut response: Response,
    wait: Duration,
    recording: &mut Recording,
) -> Result<Response, Failure> {
    recording.note_head(&response);
    let status = response.status();
    if status.is_redirection() {
        return Err(Failure::Redirect(header(&response, LOCATION).unwrap_or("elsewhere").into()));
    }
    if status.is_success() {
        return Ok(response);
    }
    let body = read_error_body(&mut response, wait.min(EPILOGUE_WAIT)).await;
    recording.note_body(&body);
    Err(Complaint::from_response(status, response.headers(), &body, SystemTime::now()).into())
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// As much of the body as comes in time: the status alone is already an answer.
async fn read_error_body(response: &mut Response, wait: Duration) -> Vec<u8> {
    let (mut body, deadline) = (Vec::new(), Instant::now() + wait);
    while body.len() < MAX_ERROR_BODY_BYTES
        && let Ok(Ok(Some(bytes))) = timeout_at(deadline, response.chunk()).await
    {
        body.extend_from_slice(&bytes[..bytes.len().min(MAX_ERROR_BODY_BYTES - body.len())]);
    }
    body
}

/// The two deadlines, as they move with the stream.
struct Watch {
    limits: Deadlines,
    last_bytes: Instant,
    last_content: Instant,
    content_bytes: usize,
    has_finished: bool,
}

impl Watch {
    fn start(Deadlines { idle, progress }: Deadlines, now: Instant) -> Self {
        // Adding a longer span to an instant could overflow.
        let longest = limits::duration(f64::INFINITY);
        let limits = Deadlines { idle: idle.min(longest), progress: progress.min(longest) };
        Self { limits, last_bytes: now, last_content: now, content_bytes: 0, has_finished: false }
    }

    fn note(&mut self, now: Instant, decoding: &Decoding<'_>) {
        self.last_bytes = now;
        if decoding.content_bytes() > self.content_bytes {
            (self.last_content, self.content_bytes) = (now, decoding.content_bytes());
        }
        if decoding.stage() == Stage::Finished && !self.has_finished {
            (self.last_content, self.has_finished) = (now, true);
            self.limits.progress = self.limits.progress.min(EPILOGUE_WAIT);
        }
    }

    async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let Deadlines { idle, progress } = self.limits;
        let (idle_at, stuck_at) = (self.last_bytes + idle, self.last_content + progress);
        // A timeout never fires on work that is always ready, as a flood of comments would be.
        if self.last_bytes > stuck_at {
            return Err(Failure::Stuck(progress));
        }
        timeout_at(idle_at.min(stuck_at), work).await.map_err(|_| {
            if idle_at <= stuck_at { Failure::Silent(idle) } else { Failure::Stuck(progress) }
        })
    }
}

#[cfg(test)]
mod tests {
    use musher_protocol::Api;
    use tokio::time::sleep;

    use super::*;
    use crate::{draft::Draft, fixtures::endpoint};

    /// Plays chunks that each come 9 s after the last, against deadlines of 10 s and 30 s.
    async fn play(chunks: &[&str]) -> Result<(), Failure> {
        let seconds = Duration::from_secs;
        let deadlines = Deadlines { idle: seconds(10), progress: seconds(30) };
        let mut watch = Watch::start(deadlines, Instant::now());
        let (endpoint, mut ignore) =
            (endpoint(Api::OpenaiChat, ""), |_: musher_protocol::Delta| {});
        let mut decoding = Decoding::new(Draft::new(&endpoint, 0, &mut ignore));
        for chunk in chunks {
            watch.guard(sleep(seconds(9))).await?;
            decoding.feed(chunk.as_bytes())?;
            watch.note(Instant::now(), &decoding);
        }
        Ok(())
    }

    #[tokio::test(start_paused = true)]
    async fn any_bytes_put_off_the_idle_deadline_but_only_content_puts_off_the_other() {
        let (ping, empty) =
            (": ping\n\n", "data: {\"choices\":[{\"delta\":{\"content\":\"\"}}]}\n\n");
        let text = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";
        assert!(play(&[ping, empty, text].repeat(10)).await.is_ok());
        assert!(matches!(play(&[text, ping, empty, ping, text]).await, Err(Failure::Stuck(_))));
    }

    #[tokio::test(start_paused = true)]
    async fn token_counts_are_awaited_from_the_finish_reason_however_late_that_comes() {
        let seconds = Duration::from_secs;
        let deadlines = Deadlines { idle: seconds(60), progress: seconds(60) };
        let mut watch = Watch::start(deadlines, Instant::now());
        let (endpoint, mut ignore) =
            (endpoint(Api::OpenaiChat, ""), |_: musher_protocol::Delta| {});
        let mut decoding = Decoding::new(Draft::new(&endpoint, 0, &mut ignore));
        let finish = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"length\"}]}\n\n";
        for (wait_s, chunk) in [(30, finish), (4, ": ping\n\n")] {
            assert!(watch.guard(sleep(seconds(wait_s))).await.is_ok());
            assert!(decoding.feed(chunk.as_bytes()).is_ok());
            watch.note(Instant::now(), &decoding);
        }
        assert!(watch.guard(sleep(seconds(2))).await.is_err());
    }
}
