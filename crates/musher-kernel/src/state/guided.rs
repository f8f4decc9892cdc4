//! The guidance that is in an agent's history, so that none is given twice.

use std::collections::{BTreeMap, BTreeSet};

use musher_protocol::{Guidance, Seq, bytes::digest};

/// By source: the record that last brought its text, and that text's digest.
#[derive(Debug, Default)]
pub(crate) struct Guided(BTreeMap<String, (Seq, String)>);

impl Guided {
    /// Leaves what is new or has changed, once for each source.
    pub(crate) fn drop_known(&self, guidance: &mut Vec<Guidance>) {
        let mut sources = BTreeSet::new();
        guidance.retain(|Guidance { source, text }| {
            sources.insert(source.clone())
                && self.0.get(source).is_none_or(|(_, known)| *known != digest(text))
        });
    }

    pub(super) fn note(&mut self, seq: Seq, guidance: &[Guidance]) {
        self.0.extend(guidance.iter().map(|it| (it.source.clone(), (seq, digest(&it.text)))));
    }

    /// What is in the history before the record `end`, where a fork or an undo cuts it.
    pub(super) fn before(&self, end: Seq) -> Self {
        let earlier = self.0.iter().filter(|(_, (seq, _))| *seq < end);
        Self(earlier.map(|(source, known)| (source.clone(), known.clone())).collect())
    }
}
