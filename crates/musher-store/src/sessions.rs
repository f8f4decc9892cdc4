//! The `sessions` table, which is derived from the journal.

use std::{path::Path, sync::Arc};

use musher_protocol::{
    Entry, Millis, Record, SessionId, SessionSummary, Source, Status, seconds, text::headline,
};
use rusqlite::{Connection, Params, Row, params};

use crate::{
    Lease, Store, StoreError,
    columns::{integer, parsed, text, unsigned},
    database::Database,
    error::Failure,
    lease::Leases,
};

/// Characters in a title taken from a prompt.
const MAX_PROMPT_TITLE_CHARS: usize = 80;
/// Characters in a title that was given.
const MAX_GIVEN_TITLE_CHARS: usize = 500;
/// SQL for the time of a session's last entry.
const LAST_ACTIVE: &str = "(SELECT at FROM entries WHERE session = id ORDER BY seq DESC LIMIT 1)";

/// Brings a session's row up to date with its next entry.
pub(crate) fn follow(connection: &Connection, id: &str, entry: &Entry) -> rusqlite::Result<()> {
    if !entry.agent.is_root() {
        return Ok(());
    }
    let set_status = |status: Status| {
        connection
            .prepare_cached("UPDATE sessions SET status = ?2 WHERE id = ?1")?
            .execute(params![id, status.name()])
    };
    match &entry.record {
        Record::Created { root, .. } => connection.execute(
            "INSERT INTO sessions (id, cwd, started_at) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET cwd = ?2, started_at = ?3",
            params![id, root.workspace.to_string_lossy(), integer(entry.at)],
        ),
        Record::Moved(cwd) => connection.execute(
            "UPDATE sessions SET cwd = ?2 WHERE id = ?1",
            params![id, cwd.to_string_lossy()],
        ),
        Record::Heard { source: Source::Task, text, .. } => connection.execute(
            "UPDATE sessions SET title = ?2 WHERE id = ?1 AND title IS NULL",
            params![id, headline(text, MAX_PROMPT_TITLE_CHARS)],
        ),
        Record::Prompted | Record::Started | Record::Reopened => set_status(Status::Running),
        Record::Suspended => set_status(Status::Suspended),
        Record::Ended(result) => set_status(result.status),
        _ => Ok(0),
    }
    .map(drop)
}

impl Store {
    /// Names the session, before or after its first record. A blank title changes nothing.
    pub async fn set_title(&self, lease: &Lease, title: &str) -> Result<(), StoreError> {
        let sql = "INSERT INTO sessions (id, title) VALUES (?1, nullif(?2, ''))
                   ON CONFLICT DO UPDATE SET title = coalesce(excluded.title, title)";
        let row = [lease.id().to_string(), headline(title, MAX_GIVEN_TITLE_CHARS)];
        self.run(move |it| Ok(it.connection.execute(sql, row)?)).await.map(drop)
    }

    /// One session as lists show it.
    pub async fn summary(&self, id: SessionId) -> Result<SessionSummary, StoreError> {
        let found = self.summaries("id = ?", [id.to_string()]).await?.pop();
        found.ok_or_else(|| StoreError::NotFound(id.to_string()))
    }

    /// The `limit` sessions that started last, newest first.
    pub async fn list(&self, limit: usize) -> Result<Vec<SessionSummary>, StoreError> {
        self.summaries("true ORDER BY started_at DESC, rowid DESC LIMIT ?", [integer(limit)]).await
    }

    /// The sessions with unfinished work that nobody holds, the last to be active first. Of those
    /// with unfinished work, it looks at `limit`.
    pub async fn suspended(&self, limit: usize) -> Result<Vec<SessionSummary>, StoreError> {
        let filter = format!(
            "status IN ('running', 'suspended') ORDER BY {LAST_ACTIVE} DESC, rowid DESC LIMIT ?"
        );
        let mut found = self.summaries(&filter, [integer(limit)]).await?;
        found.retain(|summary| summary.status == Status::Suspended);
        Ok(found)
    }

    /// Whether any process has the session open.
    pub fn is_held(&self, id: SessionId) -> Result<bool, StoreError> {
        Ok(self.leases.holder(id)?.is_some())
    }

    /// The sessions in which some process is at work.
    pub async fn running(&self) -> Result<Vec<SessionSummary>, StoreError> {
        let mut running = self.summaries("status = 'running'", []).await?;
        running.retain(|summary| summary.status == Status::Running);
        Ok(running)
    }

    /// The sessions that nobody holds and whose last entry is not after `cutoff`, newest first.
    pub async fn quiet_since(&self, cutoff: Millis) -> Result<Vec<SessionSummary>, StoreError> {
        let filter = format!("{LAST_ACTIVE} <= ? ORDER BY started_at DESC, rowid DESC");
        let mut quiet = self.summaries(&filter, [integer(cutoff)]).await?;
        quiet.retain(|summary| self.leases.holder(summary.id) == Ok(None));
        Ok(quiet)
    }

    /// Of the sessions that have had a prompt in exactly `cwd`, the one that was active last.
    pub async fn latest_in(&self, cwd: &Path) -> Result<Option<SessionId>, StoreError> {
        let filter = format!(
            "cwd = ? AND status != 'queued' ORDER BY {LAST_ACTIVE} DESC, rowid DESC LIMIT 1"
        );
        let mut found = self.summaries(&filter, [cwd.to_string_lossy().into_owned()]).await?;
        Ok(found.pop().map(|summary| summary.id))
    }

    /// The one session whose id starts with `prefix`.
    pub async fn resolve(&self, prefix: &str) -> Result<SessionId, StoreError> {
        // `~` sorts after every character of an id.
        let filter = "?1 != '' AND id >= ?1 AND id < ?1 || '~' LIMIT 2";
        match &self.summaries(filter, [prefix.trim().to_ascii_lowercase()]).await?[..] {
            [] => Err(StoreError::NotFound(prefix.into())),
            [only] => Ok(only.id),
            [one, other, ..] => {
                Err(StoreError::Ambiguous { prefix: prefix.into(), examples: [one.id, other.id] })
            }
        }
    }

    /// Removes a session that nobody holds, and erases its text from the store's files. That
    /// rewrites the database, and other writers wait meanwhile.
    pub async fn delete(&self, id: SessionId) -> Result<(), StoreError> {
        let lease = self.leases.take(id).await?;
        self.run(move |database| delete(database, &lease).and_then(|()| erase(database, id))).await
    }

    /// As [`Store::delete`] for each of these that nobody holds, with one rewrite. Gives those.
    pub async fn delete_unused(&self, ids: Vec<SessionId>) -> Result<Vec<SessionId>, StoreError> {
        let mut deleted = Vec::new();
        for id in ids {
            let lease = self.leases.take(id).await;
            match self.run(move |database| delete(database, &lease?)).await {
                Ok(()) => deleted.push(id),
                Err(StoreError::InUse { .. } | StoreError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(&id) = deleted.last() {
            self.run(move |database| erase(database, id)).await?;
        }
        Ok(deleted)
    }

    async fn summaries(
        &self,
        filter: &str,
        parameters: impl Params + Send + 'static,
    ) -> Result<Vec<SessionSummary>, StoreError> {
        let (filter, leases) = (filter.to_owned(), Arc::clone(&self.leases));
        self.run(move |Database { connection, .. }| {
            let stored = select(connection, &filter, parameters)?.into_iter();
            stored.map(|stored| with_true_status(connection, &leases, stored)).collect()
        })
        .await
    }
}

/// A session that was running when its owner died is suspended.
fn with_true_status(
    connection: &Connection,
    leases: &Leases,
    summary: SessionSummary,
) -> Result<SessionSummary, Failure> {
    if summary.status != Status::Running || leases.holder(summary.id)?.is_some() {
        return Ok(summary);
    }
    // The owner may instead have finished and left since the row was read.
    let mut summary =
        select(connection, "id = ?", [summary.id.to_string()])?.pop().unwrap_or(summary);
    if summary.status == Status::Running {
        summary.status = Status::Suspended;
    }
    Ok(summary)
}

/// The started sessions that match the SQL in `filter`. The query has ended on return: while it is
/// open, every other read sees the same snapshot.
fn select(
    connection: &Connection,
    filter: &str,
    parameters: impl Params,
) -> rusqlite::Result<Vec<SessionSummary>> {
    let sql = format!(
        "SELECT id, title, status, started_at, cwd FROM sessions
         WHERE started_at IS NOT NULL AND {filter}"
    );
    connection.prepare_cached(&sql)?.query_map(parameters, read)?.collect()
}

fn read(row: &Row) -> rusqlite::Result<SessionSummary> {
    Ok(SessionSummary {
        id: parsed(row, 0, str::parse)?,
        title: row.get::<_, Option<String>>(1)?.unwrap_or_default(),
        status: parsed(row, 2, |name| serde_json::from_value(name.into()))?,
        started_at: seconds(unsigned(row, 3)?),
        cwd: text(row, 4)?.into(),
    })
}

fn delete(database: &Database, lease: &Lease) -> Result<(), Failure> {
    let id = lease.id().to_string();
    let delete_rows = |connection: &Connection| {
        connection.execute("DELETE FROM sessions WHERE id = ?", [&id])?;
        connection.execute("DELETE FROM media WHERE session = ?", [&id])?;
        match connection.execute("DELETE FROM entries WHERE session = ?", [&id])? {
            0 => Err(StoreError::NotFound(id.clone()).into()),
            _ => Ok(()),
        }
    };
    database.even_if_full(|_| database.write(delete_rows))
}

fn erase(database: &Database, id: SessionId) -> Result<(), Failure> {
    database.erase_deleted().map_err(|cause| StoreError::NotErased { id, cause }.into())
}
