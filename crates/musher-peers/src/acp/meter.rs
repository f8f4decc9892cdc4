//! What a program says that its session has cost.

use agent_client_protocol::v1::schema::UsageUpdate;
use musher_protocol::Cost;

/// Turns the running total that a program reports into the cost of each reply.
pub(crate) struct Meter {
    total_usd: Option<f64>,
    /// The part of the total that earlier replies have. In a session that was loaded, the first report
    /// shows how much that is.
    counted_usd: Option<f64>,
}

impl Meter {
    pub(crate) fn new(is_loaded: bool) -> Self {
        Self { total_usd: None, counted_usd: (!is_loaded).then_some(0.0) }
    }

    pub(crate) fn note(&mut self, update: &UsageUpdate) {
        let Some(cost) = update.cost.as_ref().filter(|cost| cost.currency == "USD") else { return };
        let counted_usd = *self.counted_usd.get_or_insert(cost.amount);
        self.total_usd = Some(cost.amount.max(counted_usd));
    }

    /// The cost since this was last called, which is unknown until the first report.
    pub(crate) fn take(&mut self) -> Cost {
        let Some(total_usd) = self.total_usd else { return Cost::UNKNOWN };
        Cost::exact(total_usd - self.counted_usd.replace(total_usd).unwrap_or(0.0))
    }
}
