//! A script's text: its `meta`, and the function that the rest is the body of.

use std::time::Duration;

use musher_protocol::limits::MAX_SCRIPT_BYTES;
use rquickjs::{Ctx, Function, Promise, context::EvalOptions};
use serde::Deserialize;

use crate::{
    limits::Guard,
    sandbox::{export, sandboxed},
    thrown::{FILE_NAME, explain},
};

/// How long working out a `meta` may take. Lists of commands wait for it.
const META_LIMIT: Duration = Duration::from_secs(1);

/// What a script says of itself.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Meta {
    /// What it is called up by.
    pub name: Option<String>,
    /// One line on what it does.
    pub description: String,
}

/// Checks a script's syntax and reads its `meta`, without running the rest. It blocks.
pub fn check(source: &str) -> Result<Meta, String> {
    if source.trim().is_empty() {
        return Err("the script is empty".into());
    }
    if source.len() > MAX_SCRIPT_BYTES {
        return Err(format!("the script is over {} KiB", MAX_SCRIPT_BYTES >> 10));
    }
    let guard = Guard::new(META_LIMIT);
    let json = sandboxed(&guard, |ctx, _| {
        let read = || {
            let body = compile(&ctx, source)?;
            if after_export(source).is_none() {
                return Ok(None);
            }
            export(&ctx, "metaOf")?.call::<_, Promise>((body,))?.finish()
        };
        read().map_err(|error| explain(&ctx, error, &guard))
    });
    let json: Option<String> = json.and_then(|read| read).map_err(|error| {
        // The engine has met the end of the function around the script.
        let last = source.trim_end().lines().count();
        match error.starts_with(&format!("line {}: ", last + 1)) {
            true => format!(
                "line {last}: SyntaxError: the script ends with a bracket or a statement open"
            ),
            false => error,
        }
    })?;
    json.map_or(Ok(Meta::default()), |json| {
        serde_json::from_str(&json).map_err(|_| {
            "`meta` must be an object, whose `name` and `description` are text".to_owned()
        })
    })
}

/// The script as an async function, which assigns its `meta` to `this.meta`. Lines keep their numbers.
pub(crate) fn compile<'js>(ctx: &Ctx<'js>, source: &str) -> rquickjs::Result<Function<'js>> {
    let mut body = source.trim_end().replace('\0', "\\0");
    if body.starts_with("#!") {
        body.replace_range(..2, "//");
    }
    if let Some(rest) = after_export(&body) {
        let start = body.len() - skip_comments(&body).len();
        let end = body.len() - rest.len();
        let line_breaks = "\n".repeat(body[start..end].matches('\n').count());
        body.replace_range(start..end, &format!("const meta = this.meta{line_breaks}"));
    }
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(FILE_NAME.into()));
    ctx.eval_with_options(format!("(async function () {{ {body}\n}})"), options)
}

/// What follows `export const meta`, if the script begins with that.
fn after_export(source: &str) -> Option<&str> {
    let mut words = ["export", "const", "meta"].into_iter();
    let rest =
        words.try_fold(skip_comments(source), |rest, it| rest.trim_start().strip_prefix(it))?;
    rest.trim_start().starts_with('=').then_some(rest)
}

fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let end = match text.get(..2) {
            Some("//" | "#!") => "\n",
            Some("/*") => "*/",
            _ => return text,
        };
        text = text[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}
