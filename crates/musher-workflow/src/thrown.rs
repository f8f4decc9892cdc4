//! What a script threw, as one message with the line that it came from.

use std::time::Duration;

use musher_protocol::text::shorten;
use rquickjs::{Coerced, Ctx, Error, Exception, Value};

use crate::limits::{Guard, MAX_MEMORY_BYTES};

/// What stack traces call the script.
pub(crate) const FILE_NAME: &str = "<workflow>";
const MAX_MESSAGE_BYTES: usize = 4000;

/// Why a call into the engine failed.
pub(crate) fn explain(ctx: &Ctx<'_>, error: Error, guard: &Guard) -> String {
    match error {
        Error::Exception if guard.has_struck() => line_of(&ctx.catch()) + &overran(guard.allowed),
        Error::Exception => describe(ctx.catch()),
        other => other.to_string(),
    }
}

pub(crate) fn overran(allowed: Duration) -> String {
    let allowed_s = allowed.as_secs_f64();
    format!("the script was stopped after computing for {allowed_s} s without waiting for a step")
}

pub(crate) fn describe(thrown: Value<'_>) -> String {
    let (ctx, line) = (thrown.ctx().clone(), line_of(&thrown));
    let text = match thrown.is_error() || thrown.is_string() {
        true => thrown.get::<Coerced<String>>().map(|text| Some(text.0)),
        false => ctx.json_stringify(&thrown).and_then(|it| it.map(|it| it.to_string()).transpose()),
    };
    let text = text.unwrap_or_else(|_| {
        ctx.catch();
        Some("something that cannot be shown".into())
    });
    // With no room even for an error, the engine throws null.
    match text.as_deref().unwrap_or("undefined") {
        "InternalError: out of memory" | "null" => {
            format!("{line}the script ran out of its {} MiB of memory", MAX_MEMORY_BYTES >> 20)
        }
        text if thrown.is_error() => line + &shorten(text, MAX_MESSAGE_BYTES),
        text => {
            let text = shorten(text, MAX_MESSAGE_BYTES);
            format!("the script threw {text} (only an Error tells its line)")
        }
    }
}

/// Such as `line 7: `, for the innermost place in the script, or else nothing.
fn line_of(thrown: &Value<'_>) -> String {
    let line = || {
        let stack = Exception::from_object(thrown.as_object()?.clone())?.stack()?;
        let place = stack.split_once(FILE_NAME)?.1.strip_prefix(':')?;
        let digits = place.split(|c: char| !c.is_ascii_digit()).next()?;
        Some(format!("line {digits}: "))
    };
    line().unwrap_or_default()
}
