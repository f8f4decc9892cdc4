//! What follows every session from outside: `--debug` logs and OpenTelemetry traces.

use musher_config::Env;
use musher_runtime::{Observer, Session};
use musher_trace::Tracer;

use crate::{log, output, output::Stream, progress::next_batch};

/// Gives `None`, at no cost, unless logs are wanted or the `OTEL_*` variables ask for traces.
pub(crate) fn observer(env: &Env, is_logged: bool) -> Option<Observer> {
    if is_logged {
        log::enable();
    }
    let tracer = Tracer::from_env(|name| env.get(name).map(String::from)).unwrap_or_else(|cause| {
        _ = Stream::Stderr.write_blocking(&format!("warning: no traces are sent: {cause}\n"));
        None
    });
    let observe = |tracer: Option<Tracer>| -> Observer {
        Box::new(move |session| Box::pin(follow(session, tracer.clone(), is_logged)))
    };
    (is_logged || tracer.is_some()).then(|| observe(tracer))
}

async fn follow(session: Session, tracer: Option<Tracer>, is_logged: bool) {
    let after = session.opened_after();
    let mut events = session.subscribe(if tracer.is_some() { 0 } else { after });
    let mut trace = tracer.as_ref().map(|tracer| tracer.session(session.id(), after));
    while let Ok(Some(batch)) = next_batch(&mut events).await {
        if let Some(trace) = &mut trace {
            batch.iter().for_each(|event| trace.observe(event));
        }
        if is_logged {
            let stored = batch.iter().filter(|event| event.seq > Some(after));
            stored
                .flat_map(|it| serde_json::to_string(&**it))
                .for_each(|json| tracing::debug!("{json}"));
        }
    }
    if let (Some(tracer), Some(trace)) = (tracer, trace) {
        trace.finish();
        if let Err(cause) = tracer.flush().await {
            output::tell(format!("warning: traces were not sent: {cause}")).await;
        }
    }
}
