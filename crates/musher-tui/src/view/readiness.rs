//! Keeps a key that was meant for something else from answering what has just appeared.

/// Longer than a key takes to begin repeating on most systems.
const WAIT_S: f64 = 0.5;

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(crate) enum Readiness {
    #[default]
    Unseen,
    /// On the screen since then.
    Fresh(f64),
    Ready,
}

impl Readiness {
    /// Takes note of a frame that shows it.
    pub(crate) fn show(&mut self, now_s: f64) {
        *self = match *self {
            Self::Unseen => Self::Fresh(now_s),
            Self::Fresh(since_s) if (now_s - since_s).abs() >= WAIT_S => Self::Ready,
            other => other,
        };
    }

    /// Whether an answer counts now. One that is too early starts the wait again, so that a key
    /// that is held down answers nothing.
    pub(crate) fn admits_answer(&mut self) -> bool {
        if *self != Self::Ready {
            *self = Self::Unseen;
        }
        *self == Self::Ready
    }
}
