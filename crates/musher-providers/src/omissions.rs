//! What a server has refused, and later requests therefore leave out.
//!
//! A history is never edited, so one stale signature or unreadable image would otherwise fail
//! every later request of the session.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use musher_protocol::{
    Block, Effort, Endpoint, Media, Message, ModelRequest, ToolSpec, bytes::digest, lock,
};
use serde_json::Value;

use crate::{complaint::OUTPUT_CAP_SIGNS, format::Body, formats, tuning};

/// How often one request is made again with more left out.
pub(crate) const MAX_REPEATS: usize = 12;
/// Omissions that are remembered for one model. Beyond that, they are learnt afresh.
const MAX_REMEMBERED: usize = 4096;
/// No model's output limit is lower.
const MIN_OUTPUT_LIMIT: u64 = 4000;

const SUMMARY_SIGNS: &[&str] = &["reasoning.summary", "reasoning summaries", ".display"];
const REASONING_SIGNS: &[&str] = &[
    "signature",
    "encrypted",
    "`thinking`",
    "thinking block",
    "'reasoning'",
    "'rs_",
    "reasoning_content",
    "reasoning_details",
];
const EFFORT_SIGNS: &[&str] = &["effort", "thinking", "reasoning"];
const MEDIA_WORDS: &[&str] =
    &["image", "pdf", "document", "audio", "video", "media", "multimodal", "vision"];
const TOO_MANY_SIGNS: &[&str] = &["too many", "too much", "at most", "number of images"];
/// What comes before the place of a tool in the request. Gemini names two places.
const TOOL_SIGNS: &[&str] = &["function_declarations[", "tools[", "tools."];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Omission {
    /// The wish to see the reasoning.
    Summaries,
    /// This effort, or the reasoning that is asked for without one.
    Effort(Option<Effort>),
    /// The reasoning in the reply with this [`mark`], and in all before it.
    Reasoning(String),
    /// The file with this digest.
    Media(String),
    /// The tool with this [`fingerprint`].
    Tool(String),
    /// Room for a reply of more tokens than this.
    OutputOver(u64),
}

/// What one model's requests leave out.
#[derive(Debug, Clone, Default)]
pub(crate) struct Omissions(HashSet<Omission>);

/// One provider's omissions, by model.
#[derive(Debug, Default)]
pub(crate) struct Memory(Mutex<HashMap<String, Omissions>>);

impl Memory {
    pub(crate) fn recall(&self, model: &str) -> Omissions {
        lock(&self.0).get(model).cloned().unwrap_or_default()
    }

    /// A request without these has been answered, so they were rightly blamed.
    pub(crate) fn learn(&self, model: &str, omissions: Omissions) {
        let mut all = lock(&self.0);
        let known = &mut all.entry(model.into()).or_default().0;
        if known.len() > MAX_REMEMBERED {
            known.clear();
        }
        known.extend(omissions.0);
    }
}

impl Omissions {
    pub(crate) fn apply(&self, endpoint: &mut Endpoint, request: &mut ModelRequest) {
        if self.0.is_empty() {
            return;
        }
        let limits = self.0.iter().filter_map(|it| match it {
            Omission::OutputOver(tokens) => Some(*tokens),
            _ => None,
        });
        endpoint.abilities.output_limit = limits.chain(endpoint.abilities.output_limit).min();
        let has = |omission| self.0.contains(&omission);
        let effort = effort_of(endpoint, request);
        if has(Omission::Effort(effort)) {
            let usual = effort.map(|effort| effort.clamp(Effort::Low, Effort::High));
            Arc::make_mut(&mut request.profile).sampling.reasoning_effort = usual;
            if has(Omission::Effort(effort_of(endpoint, request))) {
                endpoint.abilities.reasons = Some(false);
            }
        }
        let is_refused = |tool: &ToolSpec| has(Omission::Tool(fingerprint(tool)));
        Arc::make_mut(&mut request.profile).tools.retain(|tool| !is_refused(tool));

        let messages = &mut request.messages;
        let is_stale = |it: &Arc<Message>| mark(it).is_some_and(|it| has(Omission::Reasoning(it)));
        let stale = messages.iter().rposition(is_stale).map_or(0, |last| last + 1);
        messages[..stale].iter_mut().for_each(Message::drop_reasoning);
        let is_refused = |media: &Media| has(Omission::Media(media.digest.clone()));
        for message in messages.iter_mut().filter(|message| message.media().any(is_refused)) {
            let media = Arc::make_mut(message).media_mut();
            media.filter(|media| is_refused(media)).for_each(|media| media.content = None);
        }
    }

    /// The body of a request to which these have been applied.
    pub(crate) fn body(&self, endpoint: &Endpoint, request: &ModelRequest) -> Body {
        let mut body = formats::of(endpoint.api).body(endpoint, request);
        if self.0.contains(&Omission::Summaries) {
            for (parent, field) in [("reasoning", "summary"), ("thinking", "display")] {
                body.fields
                    .get_mut(parent)
                    .and_then(Value::as_object_mut)
                    .map(|it| it.shift_remove(field));
            }
        }
        body
    }

    /// Also leaves out what the server's `objection` to this request points at, and says what that
    /// is. Gives `None` if it points at nothing that the request has.
    pub(crate) fn concede(
        &mut self,
        objection: &str,
        endpoint: &Endpoint,
        sent: &ModelRequest,
    ) -> Option<String> {
        let says = |signs: &[&str]| signs.iter().any(|sign| objection.contains(sign));
        let latest_reasoning = || sent.messages.iter().rev().find_map(|message| mark(message));
        let effort = Omission::Effort(effort_of(endpoint, sent));
        let suspects = [
            says(SUMMARY_SIGNS).then(|| (vec![Omission::Summaries], "reasoning summaries".into())),
            blamed_tool(objection, &sent.profile.tools).map(|tool| {
                (vec![Omission::Tool(fingerprint(tool))], format!("the tool {}", tool.name))
            }),
            says(REASONING_SIGNS)
                .then(latest_reasoning)
                .flatten()
                .map(|mark| (vec![Omission::Reasoning(mark)], "its earlier reasoning".into())),
            self.blamed_media(objection, sent),
            says(EFFORT_SIGNS).then(|| (vec![effort], "the reasoning effort".into())),
        ];
        let refused = self.body(endpoint, sent).into_text();
        output_limits(objection).chain(suspects.into_iter().flatten()).find_map(
            |(omissions, what)| {
                let wider = Self(self.0.iter().cloned().chain(omissions).collect());
                let (mut endpoint, mut request) = (endpoint.clone(), sent.clone());
                wider.apply(&mut endpoint, &mut request);
                (wider.body(&endpoint, &request).into_text() != refused).then(|| {
                    *self = wider;
                    what
                })
            },
        )
    }

    /// The older half if there are too many, and else the latest message's, which are the new ones.
    /// Once some have been left out in vain, it takes the latest half.
    fn blamed_media(
        &self,
        objection: &str,
        sent: &ModelRequest,
    ) -> Option<(Vec<Omission>, String)> {
        let mut words = objection.split(|c: char| !c.is_alphabetic());
        let names_media = words.any(|word| MEDIA_WORDS.contains(&word.trim_end_matches('s')));
        if !names_media && !objection.contains("content must be a string") {
            return None;
        }
        let is_sent = |media: &&Media| media.content.is_some();
        let all: Vec<_> = sent.messages.iter().flat_map(|it| it.media()).filter(is_sent).collect();
        let counts = sent.messages.iter().map(|message| message.media().filter(is_sent).count());
        let latest = counts.rev().find(|&count| count > 0)?;
        let omitted = self.0.iter().filter(|it| matches!(it, Omission::Media(_))).count();
        let blamed = match TOO_MANY_SIGNS.iter().any(|sign| objection.contains(sign)) {
            true => &all[..all.len().div_ceil(2)],
            false => &all[all.len().saturating_sub(latest.max(omitted))..],
        };
        let names: Vec<_> = blamed.iter().map(|media| format!("{:?}", media.name)).collect();
        let omissions = blamed.iter().map(|media| Omission::Media(media.digest.clone()));
        Some((omissions.collect(), names.join(", ")))
    }
}

/// The numbers in an objection to the reply's cap, of which one may be the limit, largest first.
fn output_limits(objection: &str) -> impl Iterator<Item = (Vec<Omission>, String)> + use<> {
    let numbers = objection.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
    let is_about_cap = OUTPUT_CAP_SIGNS.iter().any(|sign| objection.contains(sign));
    let limits = BTreeSet::from_iter(numbers.filter(|&it| is_about_cap && it >= MIN_OUTPUT_LIMIT));
    let omission = |it| (vec![Omission::OutputOver(it)], format!("replies of over {it} tokens"));
    limits.into_iter().rev().map(omission)
}

fn effort_of(endpoint: &Endpoint, request: &ModelRequest) -> Option<Effort> {
    tuning::settle(formats::of(endpoint.api), endpoint, &request.profile).reasoning_effort
}

/// The tool whose schema is objected to, by its name or its place. An objection to the first, which
/// is Musher's own, would be one to all.
fn blamed_tool<'a>(objection: &str, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    let is_named = |tool: &ToolSpec| objection.contains(&format!("'{}'", tool.name.to_lowercase()));
    let place = tools.iter().position(is_named).or_else(|| {
        let (_, rest) = TOOL_SIGNS.iter().find_map(|sign| objection.split_once(sign))?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    });
    let is_of_schema = objection.contains("schema") || objection.contains("parameters");
    tools.get(place.filter(|&place| is_of_schema && place > 0)?)
}

fn fingerprint(tool: &ToolSpec) -> String {
    digest(format!("{}{}", tool.name, tool.parameters))
}

/// Tells one reply's reasoning from any other's.
fn mark(message: &Message) -> Option<String> {
    let reasoning = message.blocks.iter().filter_map(|block| match block {
        Block::Reasoning(reasoning) => Some(format!("{}{}", reasoning.text, reasoning.opaque)),
        _ => None,
    });
    Some(String::from_iter(reasoning)).filter(|text| !text.is_empty()).map(digest)
}
