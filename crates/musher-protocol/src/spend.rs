//! Tokens and money.

use std::ops::{AddAssign, Not};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Tokens read and written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// All input tokens, cached ones included.
    pub input: u64,
    /// All output tokens, reasoning included.
    pub output: u64,
}

impl Tokens {
    /// Input and output together.
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

/// What a model charges, in USD per million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Price {
    /// For input.
    pub input: f64,
    /// For output.
    pub output: f64,
    /// For input read from the prompt cache; as for other input if unknown.
    pub cache_read: Option<f64>,
    /// For input written to the prompt cache; as for other input if unknown.
    pub cache_write: Option<f64>,
    /// What a long prompt costs, if more.
    pub tier: Option<Tier>,
    /// Whether it stands in for a price that is not known.
    pub is_estimate: bool,
}

/// The higher rate that a vendor charges for the whole of a request whose prompt is long.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tier {
    /// The most input tokens that are still charged at the standard rate.
    pub above_tokens: u64,
    /// What the prices of input, cached or not, are multiplied by.
    pub input_factor: f64,
    /// What the price of output is multiplied by.
    pub output_factor: f64,
}

impl Price {
    /// The cost in USD of `tokens`, of which `cached` went through the prompt cache.
    pub fn of(self, tokens: Tokens, cached: CachedTokens) -> f64 {
        let uncached = tokens.input.saturating_sub(cached.read).saturating_sub(cached.written);
        let tier = self.tier.filter(|tier| tokens.input > tier.above_tokens);
        let (input_factor, output_factor) =
            tier.map_or((1.0, 1.0), |tier| (tier.input_factor, tier.output_factor));
        let parts = [
            (uncached, self.input * input_factor),
            (cached.read, self.cache_read.unwrap_or(self.input) * input_factor),
            (cached.written, self.cache_write.unwrap_or(self.input) * input_factor),
            (tokens.output, self.output * output_factor),
        ];
        parts.into_iter().map(|(count, price)| count as f64 * price).sum::<f64>() / 1e6
    }
}

/// The input tokens of one request that went through the prompt cache.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CachedTokens {
    /// Read from it.
    pub read: u64,
    /// Written to it.
    pub written: u64,
}

/// What one or more requests cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
// It is always flattened, and would describe whatever holds it.
#[schemars(description = "")]
pub struct Cost {
    /// The cost in USD; null where a price is unknown.
    #[serde(rename = "cost_usd")]
    pub usd: Option<f64>,
    /// Whether `cost_usd` rests on an estimate of a price or of a token count.
    #[serde(rename = "cost_estimated", default, skip_serializing_if = "Not::not")]
    pub is_estimate: bool,
}

impl Cost {
    /// The cost of a model that has no price.
    pub const UNKNOWN: Self = Self { usd: None, is_estimate: false };

    /// A cost that is no estimate.
    pub fn exact(usd: f64) -> Self {
        Self { usd: Some(usd), is_estimate: false }
    }

    /// Whether there is no figure.
    pub fn is_unknown(&self) -> bool {
        self.usd.is_none()
    }

    /// What goes before the figure wherever it is shown.
    pub fn mark(self) -> &'static str {
        if self.is_estimate { "~" } else { "" }
    }
}

/// A running total of requests, tokens and cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Spend {
    /// Requests made, including those that failed or were dropped.
    pub requests: u64,
    /// Tokens of the replies received.
    pub tokens: Tokens,
    priced: Cost,
    has_unpriced: bool,
}

impl Spend {
    /// One request that has no reply yet.
    pub fn request() -> Self {
        Self { requests: 1, ..Self::default() }
    }

    /// One reply.
    pub fn reply(tokens: Tokens, cost: Cost) -> Self {
        Self { requests: 0, tokens, priced: cost, has_unpriced: cost.is_unknown() }
    }

    /// The whole cost, which is unknown if that of any part is.
    pub fn cost(&self) -> Cost {
        if self.has_unpriced { Cost::UNKNOWN } else { self.priced }
    }

    /// The cost of the replies that have a price.
    pub fn known_cost(&self) -> Cost {
        self.priced
    }

    /// [`Self::known_cost`] as the figure that limits are held against.
    pub fn known_cost_usd(&self) -> f64 {
        self.priced.usd.unwrap_or(0.0)
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.tokens.input = self.tokens.input.saturating_add(other.tokens.input);
        self.tokens.output = self.tokens.output.saturating_add(other.tokens.output);
        self.priced = Cost {
            usd: other.priced.usd.map(|usd| usd + self.known_cost_usd()).or(self.priced.usd),
            is_estimate: self.priced.is_estimate || other.priced.is_estimate,
        };
        self.has_unpriced |= other.has_unpriced;
    }
}

/// What an agent used besides the requests and replies of its history: a repeated request, a
/// summary that was of no use, a web search.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Extra {
    /// Model requests.
    pub requests: u64,
    /// The tokens of their reply, if there was one.
    pub tokens: Option<Tokens>,
    /// What that cost.
    #[serde(flatten)]
    pub cost: Cost,
}

impl Extra {
    /// One request that has no reply yet.
    pub const REQUEST: Self = Self { requests: 1, tokens: None, cost: Cost::UNKNOWN };

    /// One reply.
    pub fn reply(tokens: Tokens, cost: Cost) -> Self {
        Self { requests: 0, tokens: Some(tokens), cost }
    }

    /// What it adds to a total.
    pub fn spend(self) -> Spend {
        let reply = self.tokens.map(|tokens| Spend::reply(tokens, self.cost));
        Spend { requests: self.requests, ..reply.unwrap_or_default() }
    }
}

/// A [`Spend`] as public output shows it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Model requests, retries included.
    pub requests: u64,
    /// Input tokens.
    pub input_tokens: u64,
    /// Output tokens.
    pub output_tokens: u64,
    /// What they cost.
    #[serde(flatten)]
    pub cost: Cost,
}

impl From<Spend> for Usage {
    fn from(spend: Spend) -> Self {
        Self {
            requests: spend.requests,
            input_tokens: spend.tokens.input,
            output_tokens: spend.tokens.output,
            cost: spend.cost(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unpriced_reply_makes_the_total_unknown_but_still_counts_what_is_known() {
        let mut spend = Spend::request();
        assert_eq!(spend.cost(), Cost::UNKNOWN);
        spend += Spend::reply(Tokens::default(), Cost::exact(0.5));
        spend += Spend::request();
        assert_eq!(spend.cost(), Cost::exact(0.5));
        spend += Spend::reply(Tokens::default(), Cost::UNKNOWN);
        assert_eq!((spend.cost(), spend.known_cost_usd()), (Cost::UNKNOWN, 0.5));
    }

    #[test]
    fn one_estimate_makes_the_total_an_estimate() {
        let mut spend = Spend::reply(Tokens::default(), Cost { usd: Some(1.0), is_estimate: true });
        spend += Spend::reply(Tokens::default(), Cost::exact(0.5));
        assert_eq!(spend.cost(), Cost { usd: Some(1.5), is_estimate: true });
    }
}
