//! The wall clock.

/// The present time in seconds since the Unix epoch, as events carry it.
pub(crate) fn now_s() -> f64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0.0, |since| since.as_secs_f64())
}
