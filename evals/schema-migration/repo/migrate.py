"""Brings a database up to date. Migrations that have been released are never edited."""

import sqlite3
from pathlib import Path


def migrate(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA foreign_keys = ON")
    (version,) = db.execute("PRAGMA user_version").fetchone()
    for path in sorted(Path(__file__).with_name("migrations").glob("*.sql")):
        number = int(path.name.split("_")[0])
        if number > version:
            db.executescript(
                f"BEGIN; {path.read_text()}; PRAGMA user_version = {number}; COMMIT"
            )
