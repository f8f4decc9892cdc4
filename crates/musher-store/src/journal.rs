//! The `entries` table, and the `media` that they name.

use std::sync::Arc;

use musher_protocol::{AgentId, Entry, Record, Seq, SessionId};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::Deserialize;

use crate::{
    Lease, Store, StoreError,
    columns::{integer, parsed, text, unsigned},
    database::Database,
    error::Failure,
    sessions,
};

impl Store {
    /// Stores all of `entries` or none, and returns after the commit. Their `seq`s must follow the
    /// last one stored.
    pub async fn append(&self, lease: &Lease, entries: Arc<[Entry]>) -> Result<(), StoreError> {
        // The session must not change hands before the commit, even if the caller has gone.
        let lease = lease.clone();
        self.run(move |database| database.write(|it| append(it, lease.id(), &entries))).await
    }

    /// The first `limit` entries after `after_seq`.
    pub async fn entries(
        &self,
        id: SessionId,
        after_seq: Seq,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let sql = "SELECT seq, at, agent, record FROM entries
                   WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?";
        self.select(id, sql, (id.to_string(), integer(after_seq), integer(limit))).await
    }

    /// The `seq` of the session's last entry.
    pub async fn latest_seq(&self, id: SessionId) -> Result<Seq, StoreError> {
        let last = self.run(move |it| Ok(last_seq(&it.connection, id)?)).await?;
        last.ok_or_else(|| StoreError::NotFound(id.to_string()))
    }

    /// The entries about one agent that come before the entry `end`.
    pub async fn agent_entries(
        &self,
        id: SessionId,
        agent: AgentId,
        end: Seq,
    ) -> Result<Vec<Entry>, StoreError> {
        let sql = "SELECT seq, at, agent, record FROM entries INDEXED BY entries_by_agent
                   WHERE session = ? AND agent = ? AND seq < ? ORDER BY seq";
        self.select(id, sql, (id.to_string(), agent.to_string(), integer(end))).await
    }

    /// The content of media that one of the session's records names.
    pub async fn media(&self, id: SessionId, digest: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let sql = "SELECT content FROM media WHERE session = ? AND digest = ?";
        let key = [id.to_string(), digest.into()];
        self.run(move |it| Ok(it.connection.query_row(sql, key, |row| row.get(0)).optional()?))
            .await
    }

    async fn select(
        &self,
        id: SessionId,
        sql: &'static str,
        parameters: impl Params + Send + 'static,
    ) -> Result<Vec<Entry>, StoreError> {
        self.run(move |Database { connection, .. }| {
            last_seq(connection, id)?.ok_or_else(|| StoreError::NotFound(id.to_string()))?;
            connection
                .prepare_cached(sql)?
                .query_and_then(parameters, |row| entry(id, row))?
                .collect()
        })
        .await
    }
}

fn append(connection: &Connection, id: SessionId, entries: &[Entry]) -> Result<(), Failure> {
    let session = id.to_string();
    let mut insert = connection.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?)")?;
    let next = last_seq(connection, id)?.unwrap_or(0) + 1;
    for (entry, expected) in entries.iter().zip(next..) {
        let Entry { seq, at, agent, ref record } = *entry;
        // Refusing a gap also fails the appends that were queued behind one that failed.
        if seq != expected {
            return Err(StoreError::OutOfOrder { id, seq, expected }.into());
        }
        let record = serde_json::to_string(record).map_err(|error| StoreError::Unstorable {
            id,
            seq,
            cause: error.to_string(),
        })?;
        insert.execute(params![session, integer(seq), integer(at), agent.to_string(), record])?;
        sessions::follow(connection, &session, entry)?;
        for media in entry.record.media() {
            if let Some(content) = &media.content {
                let sql = "INSERT OR IGNORE INTO media VALUES (?, ?, ?)";
                connection.execute(sql, params![session, media.digest, &content[..]])?;
            }
        }
    }
    Ok(())
}

fn last_seq(connection: &Connection, id: SessionId) -> rusqlite::Result<Option<Seq>> {
    let mut last = connection.prepare_cached("SELECT max(seq) FROM entries WHERE session = ?")?;
    let seq: Option<i64> = last.query_row([id.to_string()], |row| row.get(0))?;
    Ok(seq.map(i64::cast_unsigned))
}

fn entry(id: SessionId, row: &Row) -> Result<Entry, Failure> {
    let seq = unsigned(row, 0)?;
    let mut json = serde_json::Deserializer::from_str(text(row, 3)?);
    // A record wraps JSON that was itself read under the limit, and must not fail for being deeper.
    json.disable_recursion_limit();
    let record = Record::deserialize(&mut json).map_err(|error| StoreError::Unreadable {
        id,
        seq,
        cause: error.to_string(),
    })?;
    Ok(Entry { seq, at: unsigned(row, 1)?, agent: parsed(row, 2, str::parse)?, record })
}
