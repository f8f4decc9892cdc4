//! Narrows the sampling settings to those that a model takes.

use musher_protocol::{Effort, Endpoint, Profile, Sampling};

use crate::{dialect::without_sampling, format::Format};

/// The agent's settings, then the model's, without those that would be refused.
pub(crate) fn settle(format: &dyn Format, endpoint: &Endpoint, profile: &Profile) -> Sampling {
    let (wanted, abilities) = (profile.sampling.or(endpoint.sampling), &endpoint.abilities);
    let effort = wanted.reasoning_effort.filter(|_| abilities.reasons != Some(false));
    let limit = abilities.output_limit.unwrap_or(u64::MAX);
    let wanted = Sampling {
        max_output_tokens: wanted.max_output_tokens.map(|cap| cap.min(limit)),
        reasoning_effort: effort.and_then(|effort| nearest(effort, format.efforts(endpoint))),
        ..wanted
    };
    match abilities.takes_sampling {
        Some(false) => without_sampling(wanted),
        Some(true) | None => format.accepted_sampling(endpoint, wanted),
    }
}

/// For models that are given a number of tokens to think with.
pub(crate) fn thinking_budget(effort: Effort) -> u64 {
    match effort {
        Effort::None => 0,
        Effort::Minimal => 1024,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 16_384,
        Effort::Xhigh | Effort::Max => 24_576,
    }
}

/// Rounds down, but never to no reasoning at all.
fn nearest(wanted: Effort, efforts: &[Effort]) -> Option<Effort> {
    let efforts = efforts.iter().copied().filter(|&it| it != Effort::None || it == wanted);
    efforts.clone().rfind(|&effort| effort <= wanted).or(efforts.min())
}
