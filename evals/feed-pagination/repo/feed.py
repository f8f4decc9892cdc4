"""The feed: posts, newest first, a page at a time."""

import sqlite3


def connect() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:")
    db.execute(
        "CREATE TABLE posts (id INTEGER PRIMARY KEY, created INTEGER, title TEXT)"
    )
    return db


def add(db: sqlite3.Connection, title: str, created: int) -> None:
    db.execute("INSERT INTO posts (created, title) VALUES (?, ?)", (created, title))


def page(
    db: sqlite3.Connection, size: int, cursor: str | None = None
) -> tuple[list[str], str | None]:
    """The next titles, and the cursor for the page after them, if there may be one."""
    before = int(cursor) if cursor else 2**62
    rows = db.execute(
        "SELECT title, created FROM posts WHERE created < ? ORDER BY created DESC LIMIT ?",
        (before, size),
    ).fetchall()
    following = str(rows[-1][1]) if len(rows) == size else None
    return [row[0] for row in rows], following
