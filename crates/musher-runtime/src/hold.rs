//! What keeps a session open.

use std::ops::Deref;

use crate::Session;

/// One client's hold on an open session, which may have any number of them. A session closes once
/// it has neither a hold nor work.
#[must_use = "a session that nobody holds closes once it is idle"]
pub struct Hold {
    session: Session,
    is_watching: bool,
}

impl Hold {
    /// Gives `None` if the session is closing or has closed.
    pub(crate) fn of(session: &Session) -> Option<Self> {
        let is_open = session.clients.send_if_modified(|clients| {
            let is_open = !session.closing.is_cancelled() && !session.is_closed();
            clients.holding += usize::from(is_open);
            is_open
        });
        is_open.then(|| Self { session: session.clone(), is_watching: false })
    }

    /// Says that a person follows the session and can answer it. While this hold lasts, approvals
    /// and questions are asked and wait without limit.
    pub fn watch(&mut self) {
        if !std::mem::replace(&mut self.is_watching, true) {
            self.session.clients.send_modify(|clients| clients.watching += 1);
        }
    }
}

impl Deref for Hold {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.session.clients.send_modify(|clients| {
            clients.holding -= 1;
            clients.watching -= usize::from(self.is_watching);
        });
    }
}
