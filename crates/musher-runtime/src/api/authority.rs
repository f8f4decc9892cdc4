//! Who may do what to an open session. Nothing here does I/O.

use std::collections::BTreeSet;

use musher_protocol::{
    AgentId,
    api::{Failure, Reason},
};

use crate::AccessKey;

/// Who is at the other end of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A program. It owns the sessions that it opens, and is a stranger to the rest.
    Program,
    /// The person who started this process. As a program, but approvals wait for them without limit.
    Person,
    /// The person, from another process. They control every session that is open here, beside its
    /// owner, but open and close none.
    Guest,
}

/// The rights of a session's owner. They last while the session stays open.
#[derive(Debug, Default)]
pub(super) struct Authority {
    has_had_owner: bool,
    /// The key of whoever took the session from the store without the creator's.
    reopeners_key: Option<AccessKey>,
    reach: Reach,
}

/// What a new owner gets.
#[derive(Debug)]
pub(super) struct Grant {
    pub(super) reach: Reach,
    pub(super) is_first: bool,
    pub(super) new_key: Option<AccessKey>,
}

/// The sub-agents that a client may see and control.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Reach {
    /// These were running when the session was resumed without a key.
    withheld: BTreeSet<AgentId>,
}

impl Authority {
    /// Gives the session a new owner, or changes nothing. A wrong key counts as none.
    pub(super) fn transfer(
        &mut self,
        creators_key: &AccessKey,
        offered: Option<&str>,
        is_owner_connected: bool,
        running: &[AgentId],
    ) -> Result<Grant, Failure> {
        let is_offered = |key: &AccessKey| offered.is_some_and(|offered| key.matches(offered));
        let is_first = !self.has_had_owner;
        if is_offered(creators_key) {
            // The old connection loses the session for good.
            (self.reach, self.reopeners_key) = (Reach::default(), None);
        } else if is_first {
            let key = AccessKey::generate().map_err(|error| Reason::Internal.because(error))?;
            self.reopeners_key = Some(key);
        } else if self.reopeners_key.as_ref().is_some_and(is_offered) {
            self.reach = Reach::default();
        } else if is_owner_connected {
            let cause = "the session's owner is connected; give its `owner_key` to take it over";
            return Err(Reason::SessionInUse.because(cause));
        } else {
            self.reach.withheld.extend(running);
        }
        self.has_had_owner = true;
        let new_key = self.reopeners_key.clone().filter(|_| is_first);
        Ok(Grant { reach: self.reach.clone(), is_first, new_key })
    }
}

impl Reach {
    pub(super) fn is_whole(&self) -> bool {
        self.withheld.is_empty()
    }

    /// Whether the first agent of `lineage`, which goes on with its ancestors, is within reach.
    pub(super) fn covers(&self, lineage: &[AgentId]) -> bool {
        !lineage.iter().any(|agent| self.withheld.contains(agent))
    }

    /// A filter for the agents of a tree, to be given each with its parent, and parents first.
    pub(super) fn into_filter(mut self) -> impl FnMut(AgentId, AgentId) -> bool {
        move |agent, parent| {
            let is_covered = self.covers(&[agent, parent]);
            self.withheld.extend((!is_covered).then_some(agent));
            is_covered
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: AgentId = AgentId::ROOT;

    fn agents<const N: usize>() -> [AgentId; N] {
        std::array::from_fn(|index| AgentId::from_random(index as u64 + 1))
    }

    fn created() -> Authority {
        let mut authority = Authority::default();
        assert!(resume(&mut authority, Some("key"), false, &[]).unwrap().new_key.is_none());
        authority
    }

    fn resume(
        authority: &mut Authority,
        key: Option<&str>,
        is_owner_connected: bool,
        running: &[AgentId],
    ) -> Result<Grant, Reason> {
        let granted = authority.transfer(&"key".into(), key, is_owner_connected, running);
        granted.map_err(|failure| failure.reason())
    }

    #[test]
    fn while_the_owner_is_connected_only_the_key_moves_the_session() {
        let (mut authority, running) = (created(), agents::<1>());
        for key in [None, Some(""), Some("ke"), Some("key ")] {
            let refused = resume(&mut authority, key, true, &running);
            assert_eq!(refused.unwrap_err(), Reason::SessionInUse);
            assert!(authority.reach.is_whole());
        }
        assert!(resume(&mut authority, Some("key"), true, &running).unwrap().reach.is_whole());
    }

    #[test]
    fn without_the_key_running_children_and_their_descendants_are_withheld() {
        let [old, grandchild, great_grandchild, new] = agents();
        let reach = resume(&mut created(), Some("wrong"), false, &[old]).unwrap().reach;
        assert!(!reach.covers(&[old, ROOT]));
        assert!(!reach.covers(&[grandchild, old, ROOT]));
        assert!(reach.covers(&[new, ROOT]));

        let mut filter = reach.into_filter();
        let tree = [(old, ROOT), (grandchild, old), (new, ROOT), (great_grandchild, grandchild)];
        assert_eq!(tree.map(|(agent, parent)| filter(agent, parent)), [false, false, true, false]);
    }

    #[test]
    fn leaving_and_coming_back_wins_nothing_but_the_key_wins_everything() {
        let (mut authority, [first, second]) = (created(), agents());
        resume(&mut authority, None, false, &[first]).unwrap();
        let reach = resume(&mut authority, None, false, &[second]).unwrap().reach;
        assert!(!reach.covers(&[first, ROOT]) && !reach.covers(&[second, ROOT]));

        let grant = resume(&mut authority, Some("key"), true, &[first, second]).unwrap();
        assert!(grant.reach.is_whole());
    }

    #[test]
    fn a_reopeners_key_works_until_the_creator_comes_back() {
        let (mut authority, running) = (Authority::default(), agents::<1>());
        let Grant { reach, new_key, .. } = resume(&mut authority, None, false, &running).unwrap();
        let later = new_key.as_ref().map(AccessKey::reveal);
        assert!(reach.is_whole());
        let again = resume(&mut authority, later, true, &running).unwrap();
        assert!(again.reach.is_whole() && again.new_key.is_none());
        resume(&mut authority, Some("key"), true, &[]).unwrap();
        assert_eq!(resume(&mut authority, later, true, &[]).unwrap_err(), Reason::SessionInUse);
    }
}
