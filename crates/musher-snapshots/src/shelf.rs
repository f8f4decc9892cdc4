//! One workspace's snapshots: a SQLite file that all of its sessions share.
//!
//! Snapshots are numbered, and a row says in which of them a path held what. So each content is
//! stored once, and a snapshot costs only what has changed. Git's packs are hard links in a folder
//! beside the file.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs::{self, File, Permissions},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use musher_host::disk;
use musher_protocol::{Seq, SessionId};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, params};

use crate::{
    Error, MAX_TIME,
    item::{Digest, Item, Stamp, digest},
};

pub(crate) const EXTENSION: &str = "db";

/// The script at index N takes the schema from version N to N + 1. Never edit a released one.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

pub(crate) type Snapshot = i64;

/// The `until` of what has not been replaced.
const NEVER: Snapshot = Snapshot::MAX;

pub(crate) struct Shelf {
    connection: Connection,
    pub(crate) path: PathBuf,
    /// On the folder of all shelves, so that none is removed while another process has it open.
    _lock: File,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version {
    pub(crate) item: Item,
    /// Absent if the path must be looked at again whatever its stamp is.
    pub(crate) stamp: Option<Stamp>,
}

/// A stretch of time in which a session's agents may change files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    /// The prompt that they work on.
    pub prompt: Seq,
    /// Whether a change is as likely to be somebody else's, as while only a background job runs.
    pub is_shared: bool,
    /// Where git's HEAD was when the prompt's work began, in any form.
    pub head: Option<String>,
}

pub(crate) struct StoredSpan {
    pub(crate) span: Span,
    /// Its first snapshot, or why it has none.
    pub(crate) opening: Result<Snapshot, String>,
    pub(crate) closing: Option<Snapshot>,
}

/// The row of an [`Item::Lent`].
pub(crate) struct Loan {
    path: Vec<u8>,
    until: Snapshot,
    pub(crate) id: Digest,
    pub(crate) stamp: Stamp,
}

/// By path, what was there in one snapshot and in a later one.
pub(crate) type Changes = BTreeMap<PathBuf, [Option<Item>; 2]>;

/// What stands for `workspace` in the names of files.
pub(crate) fn name_for(workspace: &Path) -> String {
    hex::encode(&digest(workspace.as_os_str().as_bytes())[..16])
}

pub(crate) fn path_for(home: &Path, workspace: &Path) -> PathBuf {
    home.join(name_for(workspace)).with_extension(EXTENSION)
}

fn packs_dir(shelf: &Path) -> PathBuf {
    shelf.with_extension("packs")
}

pub(crate) fn create_private_folder(path: &Path) -> Result<(), Error> {
    disk::create_private(path).map_err(Error::at(path))
}

pub(crate) fn is_damage(error: &Error) -> bool {
    let Error::Database(error) = error else { return false };
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

pub(crate) fn is_full(error: &Error) -> bool {
    matches!(error, Error::Database(it) if it.sqlite_error_code() == Some(ErrorCode::DiskFull))
}

pub(crate) fn remove_all(path: &Path) -> Result<(), Error> {
    disk::remove_all(path).map_err(Error::at(path))
}

pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    remove_all(&packs_dir(path)).and_then(|()| remove_all(path))
}

impl Shelf {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let home = path.parent().unwrap_or(path);
        create_private_folder(home)?;
        let lock = File::open(home).and_then(|it| it.lock_shared().map(|()| it));
        Self::open_under(lock.map_err(Error::at(home))?, path)
    }

    pub(crate) fn open_under(lock: File, path: &Path) -> Result<Self, Error> {
        let shelf = Self { connection: Connection::open(path)?, path: path.into(), _lock: lock };
        shelf.connection.busy_timeout(MAX_TIME)?;
        shelf.connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA secure_delete = FAST")?;
        let due = |it: &Self| {
            let version = it.number("PRAGMA user_version")?;
            Ok::<_, Error>(MIGRATIONS.get(version as usize..).unwrap_or_default())
        };
        if !due(&shelf)?.is_empty() {
            fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(Error::at(path))?;
            shelf.connection.execute_batch("PRAGMA auto_vacuum = FULL")?;
            shelf.change(|shelf| Ok(shelf.connection.execute_batch(&due(shelf)?.concat())?))?;
        }
        Ok(shelf)
    }

    /// Lets later changes do without room on the disk. A crash in the middle of one is damage.
    pub(crate) fn journal_in_memory(&self) -> Result<(), Error> {
        Ok(self.connection.pragma_update(None, "journal_mode", "MEMORY")?)
    }

    /// Does `work` in one transaction, while other processes wait.
    pub(crate) fn change<T>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let behavior = rusqlite::TransactionBehavior::Immediate;
        let transaction = rusqlite::Transaction::new_unchecked(&self.connection, behavior)?;
        let value = work(self)?;
        transaction.commit()?;
        Ok(value)
    }

    pub(crate) fn next_snapshot(&self) -> Result<Snapshot, Error> {
        self.number("UPDATE counter SET latest = latest + 1 RETURNING latest")
    }

    pub(crate) fn last_snapshot(&self) -> Result<Snapshot, Error> {
        self.number("SELECT latest FROM counter")
    }

    pub(crate) fn latest_at(&self, path: &Path) -> Result<Option<Version>, Error> {
        let params = params![NEVER, path.as_os_str().as_bytes()];
        Ok(self.versions("until = ?1 AND path = ?2", params)?.into_values().next())
    }

    /// The latest versions of `top` and of all that it holds.
    pub(crate) fn latest_from(&self, top: &Path) -> Result<HashMap<OsString, Version>, Error> {
        let name = top.as_os_str().as_bytes();
        if name.is_empty() {
            return self.versions("until = ?1", [NEVER]);
        }
        // `0` follows `/`.
        let range = params![NEVER, [name, b"/"].concat(), [name, b"0"].concat()];
        let mut versions = self.versions("until = ?1 AND path > ?2 AND path < ?3", range)?;
        versions.extend(self.latest_at(top)?.map(|version| (top.into(), version)));
        Ok(versions)
    }

    pub(crate) fn changes(&self, from: Snapshot, to: Snapshot) -> Result<Changes, Error> {
        let conditions = [
            "until > ?1 AND until <= ?2 AND +since <= ?1",
            "since > ?1 AND since <= ?2 AND +until > ?2",
        ];
        let mut changes = Changes::new();
        for (side, condition) in conditions.into_iter().enumerate() {
            for (path, version) in self.versions(condition, [from, to])? {
                changes.entry(path.into()).or_default()[side] = Some(version.item);
            }
        }
        changes.retain(|_, [before, after]| before != after);
        Ok(changes)
    }

    /// The paths whose content any snapshot holds.
    pub(crate) fn files(&self) -> Result<HashSet<OsString>, Error> {
        Ok(self.versions("kind IN ('file', 'link', 'lent')", [])?.into_keys().collect())
    }

    /// The lent files that have come or gone between two snapshots.
    pub(crate) fn lent_between(&self, from: Snapshot, to: Snapshot) -> Result<Vec<Loan>, Error> {
        let sql = "SELECT path, until, digest, stamp FROM versions WHERE kind = 'lent'
                   AND (until > ?1 AND until <= ?2 OR since > ?1 AND since <= ?2)";
        let read = |row: &Row| {
            Ok(Loan { path: row.get(0)?, until: row.get(1)?, id: row.get(2)?, stamp: row.get(3)? })
        };
        let mut query = self.connection.prepare_cached(sql)?;
        Ok(query.query_map([from, to], read)?.collect::<Result<_, _>>()?)
    }

    /// Makes a lent file one like any other.
    pub(crate) fn redeem(&self, loan: &Loan, content: &[u8]) -> Result<(), Error> {
        let digest = digest(content);
        self.add_content(digest, content)?;
        let sql = "UPDATE versions SET kind = 'file', digest = ? WHERE until = ? AND path = ?";
        self.execute(sql, params![digest, loan.until, loan.path])
    }

    /// From `snapshot` on, `path` holds `version`, or nothing.
    pub(crate) fn replace(
        &self,
        path: &OsStr,
        snapshot: Snapshot,
        version: Option<Version>,
    ) -> Result<(), Error> {
        let sql = "UPDATE versions SET until = ?1 WHERE until = ?2 AND path = ?3";
        self.execute(sql, params![snapshot, NEVER, path.as_bytes()])?;
        version.map_or(Ok(()), |version| self.add(path, snapshot, version))
    }

    /// As [`Shelf::replace`], for a path that holds nothing.
    pub(crate) fn add(
        &self,
        path: &OsStr,
        snapshot: Snapshot,
        version: Version,
    ) -> Result<(), Error> {
        let (path, Version { item, stamp }) = (path.as_bytes(), version);
        let (kind, mode, digest) = match item {
            Item::File { digest, mode } => ("file", mode, Some(digest)),
            Item::Link(digest) => ("link", 0, Some(digest)),
            Item::Folder { mode } => ("folder", mode, None),
            Item::Lent { id, mode } => ("lent", mode, Some(id)),
            Item::Pack { digest, mode } => ("pack", mode, Some(digest)),
            Item::Unread(stamp) => ("unread", 0, Some(stamp)),
            Item::Ignored => ("ignored", 0, None),
        };
        let sql = "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.execute(sql, params![path, snapshot, NEVER, kind, mode, digest, stamp])
    }

    pub(crate) fn restamp(&self, path: &OsStr, stamp: Option<Stamp>) -> Result<(), Error> {
        let sql = "UPDATE versions SET stamp = ?1 WHERE until = ?2 AND path = ?3";
        self.execute(sql, params![stamp, NEVER, path.as_bytes()])
    }

    pub(crate) fn add_content(&self, digest: Digest, content: &[u8]) -> Result<(), Error> {
        self.execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", params![digest, content])
    }

    /// The content that `path` had, checked against its digest.
    pub(crate) fn content(&self, path: &Path, wanted: Digest) -> Result<Vec<u8>, Error> {
        let sql = "SELECT content FROM contents WHERE digest = ?";
        let content: Option<Vec<u8>> =
            self.connection.query_row(sql, [wanted], |row| row.get(0)).optional()?;
        content.filter(|it| digest(it) == wanted).ok_or_else(|| Error::Lost(path.into()))
    }

    pub(crate) fn pack_path(&self, digest: Digest) -> PathBuf {
        packs_dir(&self.path).join(hex::encode(digest))
    }

    pub(crate) fn add_span(
        &self,
        session: SessionId,
        span: &Span,
        opening: Result<Snapshot, &Error>,
    ) -> Result<(), Error> {
        let sql = "INSERT INTO spans (session, prompt, is_shared, head, opening, problem)
                   VALUES (?, ?, ?, ?, ?, ?)";
        let (session, problem) = (session.to_string(), opening.err().map(Error::to_string));
        let Span { prompt, is_shared, head } = span;
        self.execute(
            sql,
            params![session, prompt.cast_signed(), is_shared, head, opening.ok(), problem],
        )
    }

    /// A span in which nothing has changed is kept only if it is its prompt's first.
    pub(crate) fn end_span(&self, session: SessionId, closing: Snapshot) -> Result<(), Error> {
        let last = "id = (SELECT max(id) FROM spans WHERE session = ?1)";
        let params = params![session.to_string(), closing];
        let removal = format!(
            "DELETE FROM spans WHERE {last} AND opening = ?2 AND prompt =
             (SELECT prompt FROM spans WHERE session = ?1 ORDER BY id DESC LIMIT 1 OFFSET 1)"
        );
        if self.connection.execute(&removal, params)? > 0 {
            return Ok(());
        }
        let sql = format!("UPDATE spans SET closing = ?2 WHERE opening IS NOT NULL AND {last}");
        self.execute(&sql, params)
    }

    /// Oldest first.
    pub(crate) fn spans(&self, session: SessionId) -> Result<Vec<StoredSpan>, Error> {
        let sql = "SELECT prompt, is_shared, head, opening, closing, coalesce(problem, '')
                   FROM spans WHERE session = ? ORDER BY id";
        let read = |row: &Row| {
            let prompt = row.get::<_, i64>(0)?.cast_unsigned();
            Ok(StoredSpan {
                span: Span { prompt, is_shared: row.get(1)?, head: row.get(2)? },
                opening: row.get::<_, Option<Snapshot>>(3)?.ok_or(row.get(5)?),
                closing: row.get(4)?,
            })
        };
        let mut query = self.connection.prepare(sql)?;
        Ok(query.query_map([session.to_string()], read)?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn remove_spans(&self, session: SessionId) -> Result<(), Error> {
        self.execute("DELETE FROM spans WHERE session = ?", [session.to_string()])
    }

    /// Makes a new shelf at `path` with only the spans of `session`.
    pub(crate) fn copy_for(&self, session: SessionId, path: &Path) -> Result<(), Error> {
        let draft = path.with_extension("draft");
        remove(&draft)?;
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&draft)
            .map_err(Error::at(&draft))?;
        let copied = self.execute("VACUUM INTO ?", [draft.to_string_lossy()]);
        copied.inspect_err(|_| _ = remove(&draft))?;
        for pack in disk::entries(packs_dir(&self.path)) {
            create_private_folder(&packs_dir(path))?;
            _ = fs::hard_link(pack.path(), packs_dir(path).join(pack.file_name()));
        }
        Self::open(&draft)?
            .execute("DELETE FROM spans WHERE session != ?", [session.to_string()])?;
        fs::rename(&draft, path).map_err(Error::at(path))
    }

    pub(crate) fn has_spans(&self) -> Result<bool, Error> {
        Ok(self.number("SELECT count(*) FROM spans")? > 0)
    }

    /// Whether any span has a snapshot. Unlike counting them, it takes no longer in a long history.
    pub(crate) fn keeps_a_span(&self) -> Result<bool, Error> {
        let latest = "SELECT 1 FROM spans WHERE opening IS NOT NULL ORDER BY id DESC";
        Ok(self.connection.prepare(latest)?.exists([])?)
    }

    /// The spans that have snapshots.
    pub(crate) fn kept_spans(&self) -> Result<i64, Error> {
        self.number("SELECT count(opening) FROM spans")
    }

    /// Takes the snapshots from all spans but the latest `kept`.
    pub(crate) fn expire_spans(&self, kept: i64) -> Result<(), Error> {
        let sql = "UPDATE spans SET opening = NULL, closing = NULL, problem = ?2 WHERE id IN
                   (SELECT id FROM spans WHERE opening IS NOT NULL
                    ORDER BY id DESC LIMIT -1 OFFSET ?1)";
        self.execute(sql, params![kept, "the snapshot was dropped to make room for newer ones"])
    }

    /// Removes what no span needs. The latest versions stay while any does, to spare the next.
    pub(crate) fn sweep(&self) -> Result<(), Error> {
        self.drop_versions(&format!(
            "NOT EXISTS (SELECT 1 FROM spans WHERE opening IS NOT NULL AND (until = {NEVER}
                 OR (since <= opening AND opening < until)
                 OR (since <= closing AND closing < until)))"
        ))
    }

    /// Removes all but the latest versions.
    pub(crate) fn drop_history(&self) -> Result<(), Error> {
        self.drop_versions(&format!("until < {NEVER}"))
    }

    fn drop_versions(&self, condition: &str) -> Result<(), Error> {
        self.connection.execute_batch(&format!(
            "DELETE FROM versions WHERE {condition};
             DELETE FROM contents
             WHERE digest NOT IN (SELECT digest FROM versions WHERE digest IS NOT NULL)"
        ))?;
        let mut query =
            self.connection.prepare("SELECT digest FROM versions WHERE kind = 'pack'")?;
        let needed = query.query_map([], |row| Ok(self.pack_path(row.get(0)?)))?;
        let needed: HashSet<_> = needed.collect::<Result<_, _>>()?;
        let packs = disk::entries(packs_dir(&self.path));
        let mut unneeded = packs.map(|entry| entry.path()).filter(|path| !needed.contains(path));
        unneeded.try_for_each(|path| fs::remove_file(&path).map_err(Error::at(&path)))
    }

    fn versions(
        &self,
        condition: &str,
        params: impl rusqlite::Params,
    ) -> Result<HashMap<OsString, Version>, Error> {
        let read = |row: &Row| {
            let item = match row.get_ref(1)?.as_str()? {
                "file" => Item::File { digest: row.get(3)?, mode: row.get(2)? },
                "link" => Item::Link(row.get(3)?),
                "folder" => Item::Folder { mode: row.get(2)? },
                "lent" => Item::Lent { id: row.get(3)?, mode: row.get(2)? },
                "pack" => Item::Pack { digest: row.get(3)?, mode: row.get(2)? },
                "unread" => Item::Unread(row.get(3)?),
                _ => Item::Ignored,
            };
            Ok((OsString::from_vec(row.get(0)?), Version { item, stamp: row.get(4)? }))
        };
        let sql = format!("SELECT path, kind, mode, digest, stamp FROM versions WHERE {condition}");
        let mut query = self.connection.prepare_cached(&sql)?;
        Ok(query.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    fn number(&self, sql: &str) -> Result<i64, Error> {
        Ok(self.connection.query_row(sql, [], |row| row.get(0))?)
    }

    fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<(), Error> {
        Ok(self.connection.prepare_cached(sql)?.execute(params).map(drop)?)
    }
}
