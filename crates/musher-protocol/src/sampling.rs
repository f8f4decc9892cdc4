//! Settings for how a model writes its replies.

use serde::{Deserialize, Serialize};

/// How hard a model should think. Each adapter maps it to its vendor's nearest setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "ordered from least to most")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// How replies are generated. What is unset is left to the server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the vendors' own names")]
pub struct Sampling {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u32>,
    pub max_output_tokens: Option<u64>,
    pub reasoning_effort: Option<Effort>,
}

impl Sampling {
    /// These settings, with what they leave unset taken from `fallback`.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        Self {
            temperature: self.temperature.or(fallback.temperature),
            top_p: self.top_p.or(fallback.top_p),
            top_k: self.top_k.or(fallback.top_k),
            max_output_tokens: self.max_output_tokens.or(fallback.max_output_tokens),
            reasoning_effort: self.reasoning_effort.or(fallback.reasoning_effort),
        }
    }
}
