//! One script, from its start to its end: results go in, and what it then asks for comes out.

use std::collections::HashMap;

use musher_protocol::{Note, Progress, Step, StepFailure, StepKind, StepResult, Stride, Workflow};
use rquickjs::{Ctx, Function, Object};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    limits::Guard,
    sandbox::{Rejections, export},
    source::compile,
    thrown::{describe, explain, overran},
};

/// Bytes of a step's digest that its key holds.
const KEY_BYTES: usize = 12;

pub(crate) struct Engine<'js> {
    ctx: Ctx<'js>,
    guard: Guard,
    rejections: Rejections,
    /// What the prelude's `begin` returned.
    host: Object<'js>,
    /// How often each content has been asked for.
    occurrences: HashMap<String, u32>,
    /// The prelude's number for each step that has no result yet, by key.
    outstanding: HashMap<String, u32>,
}

/// What the prelude's `take` gives.
#[derive(Deserialize)]
struct Taken {
    steps: Vec<(u32, String, Value)>,
    notes: Vec<Note>,
    progress: Progress,
    end: Option<Result<String, String>>,
}

impl<'js> Engine<'js> {
    /// Runs the script up to its first wait. [`Engine::stride`] then tells what it did.
    pub(crate) fn start(
        ctx: Ctx<'js>,
        guard: Guard,
        rejections: Rejections,
        Workflow { source, args, .. }: &Workflow,
        max_tokens: Option<u64>,
    ) -> Result<Self, String> {
        let begin = || {
            let (body, describe) = (compile(&ctx, source)?, Function::new(ctx.clone(), describe)?);
            let max_tokens = max_tokens.map(|tokens| tokens as f64);
            export(&ctx, "begin")?.call((body, args.as_deref(), max_tokens, describe))
        };
        let host = begin().map_err(|error| explain(&ctx, error, &guard))?;
        let (occurrences, outstanding) = Default::default();
        Ok(Self { ctx, guard, rejections, host, occurrences, outstanding })
    }

    pub(crate) fn deliver(&mut self, key: &str, result: &StepResult) -> Result<Stride, String> {
        let number =
            self.outstanding.remove(key).ok_or("a result has no step (a bug in Musher)")?;
        self.guard.renew();
        let StepResult { output, exit_code, is_error } = result;
        let deliver = self.host.get::<_, Function>("deliver");
        let delivered = deliver.and_then(|it| it.call((number, &**output, *exit_code, *is_error)));
        let () = delivered.map_err(|error| explain(&self.ctx, error, &self.guard))?;
        self.stride()
    }

    /// Lets the script go as far as it can.
    pub(crate) fn stride(&mut self) -> Result<Stride, String> {
        let take = || {
            if let Err(job) = self.ctx.drain_jobs() {
                return Err(self.ctx.throw(job.into_value(&self.ctx)?));
            }
            self.host.get::<_, Function>("take")?.call::<_, String>(())
        };
        let json = take().map_err(|error| explain(&self.ctx, error, &self.guard))?;
        if self.guard.has_struck() {
            return Err(overran(self.guard.allowed));
        }
        let Taken { steps, mut notes, progress, end } = serde_json::from_str(&json)
            .map_err(|error| format!("the script's steps cannot be read: {error}"))?;
        let steps = Vec::from_iter(steps.into_iter().map(|step| self.keyed(step)));

        let end = match end {
            Some(Err(error)) => Some(Err(error)),
            _ if !self.outstanding.is_empty() => None,
            Some(Ok(value)) => {
                notes.extend(self.rejections.take().map(unhandled));
                Some(Ok(value))
            }
            None => Some(Err(self.rejections.take().next().unwrap_or_else(|| {
                "the script waits for a promise that no step will ever settle".into()
            }))),
        };
        Ok(Stride { steps, notes, progress, end })
    }

    /// Neither the order of its options nor its label makes a step another.
    fn keyed(&mut self, (number, tool, arguments): (u32, String, Value)) -> Step {
        let mut content = arguments.clone();
        content.as_object_mut().map(|fields| fields.remove("label"));
        content.sort_all_objects();
        let digest = hex::encode(&Sha256::digest(format!("{tool} {content}"))[..KEY_BYTES]);
        let occurrence = self.occurrences.entry(digest.clone()).or_default();
        *occurrence += 1;
        let key = format!("{digest}-{occurrence}");
        self.outstanding.insert(key.clone(), number);
        Step { key, tool, arguments, likely_usd: None }
    }
}

fn unhandled(error: String) -> Note {
    let (subject, status) = ("a promise that nothing awaited".into(), "failed".into());
    Note::Failed(StepFailure { step: StepKind::Script, subagent_id: None, subject, status, error })
}
