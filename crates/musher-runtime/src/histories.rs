//! The histories that model requests are made from. Only agents with a task are kept in memory.

use std::collections::HashMap;

use musher_protocol::{AgentId, Entry, Record, Seq, SessionId, Transcript};
use musher_store::{Store, StoreError};

/// `None` stands for a history that is only in the store.
pub(crate) struct Histories(HashMap<AgentId, Option<Transcript>>);

impl Default for Histories {
    fn default() -> Self {
        Self(HashMap::from([(AgentId::ROOT, Some(Transcript::default()))]))
    }
}

impl Histories {
    pub(crate) fn of(journal: &[Entry]) -> Self {
        let mut histories = Self::default();
        journal.iter().for_each(|entry| histories.apply(entry));
        histories
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        match &entry.record {
            Record::Assigned(task) if !self.0.contains_key(&entry.agent) => {
                let start = match task.fork() {
                    Some((origin, at)) => {
                        self.0.get(&origin).and_then(|it| Some(it.as_ref()?.fork(at)))
                    }
                    None => Some(Transcript::default()),
                };
                self.0.insert(entry.agent, start);
            }
            Record::Ended(_) if !entry.agent.is_root() => _ = self.0.insert(entry.agent, None),
            // What a compaction has replaced since that prompt is only in the store.
            Record::Undone { .. } => _ = self.0.insert(entry.agent, None),
            _ => {
                if let Some(Some(transcript)) = self.0.get_mut(&entry.agent) {
                    transcript.apply(entry);
                }
            }
        }
    }

    pub(crate) async fn get(
        &mut self,
        store: &Store,
        session: SessionId,
        agent: AgentId,
    ) -> Result<Transcript, StoreError> {
        let transcript = match self.0.entry(agent).or_default() {
            Some(transcript) => transcript,
            absent => absent.insert(load(store, session, agent).await?),
        };
        fetch_media(store, session, transcript).await?;
        Ok(transcript.clone())
    }
}

pub(crate) async fn fetch_media(
    store: &Store,
    session: SessionId,
    history: &mut Transcript,
) -> Result<(), StoreError> {
    for media in history.absent_media() {
        media.content = store.media(session, &media.digest).await?.map(Into::into);
    }
    Ok(())
}

/// Reads the history that the agent's model sees.
pub(crate) async fn load(
    store: &Store,
    session: SessionId,
    agent: AgentId,
) -> Result<Transcript, StoreError> {
    fold(store, session, agent, Seq::MAX, |_| true).await
}

/// Reads the history from before the record `end`, as if nothing had been cleared or compacted.
pub(crate) async fn unabridged(
    store: &Store,
    session: SessionId,
    agent: AgentId,
    end: Seq,
) -> Result<Transcript, StoreError> {
    let counts = |it: &Record| !matches!(it, Record::Compacted(_) | Record::OutputsCleared(_));
    fold(store, session, agent, end, counts).await
}

/// One agent's records, less those that an undo among them took back.
pub(crate) fn without_undone(entries: Vec<Entry>) -> Vec<Entry> {
    let mut kept: Vec<Entry> = Vec::with_capacity(entries.len());
    for entry in entries {
        match entry.record {
            Record::Undone { prompt } => kept.truncate(kept.partition_point(|it| it.seq < prompt)),
            _ => kept.push(entry),
        }
    }
    kept
}

/// Folds the agent's records and, for a fork, its parent's before that.
async fn fold(
    store: &Store,
    session: SessionId,
    agent: AgentId,
    end: Seq,
    counts: fn(&Record) -> bool,
) -> Result<Transcript, StoreError> {
    let mut generations = Vec::new();
    let mut next = Some((agent, end));
    while let Some((agent, before)) = next {
        let mut entries = store.agent_entries(session, agent, before).await?;
        entries.retain(|entry| counts(&entry.record));
        next = entries.first().and_then(|first| match &first.record {
            Record::Assigned(task) => task.fork().map(|(origin, at)| (origin, at.min(first.seq))),
            _ => None,
        });
        generations.push(without_undone(entries));
    }
    let mut transcript = Transcript::default();
    for entries in generations.iter().rev() {
        transcript = transcript.fork(Seq::MAX);
        entries.iter().for_each(|entry| transcript.apply(entry));
    }
    Ok(transcript)
}
