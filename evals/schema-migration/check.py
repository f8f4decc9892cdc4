import sqlite3
from contextlib import suppress
from pathlib import Path

from migrate import migrate

db = sqlite3.connect(":memory:")
db.executescript(Path("migrations/001_start.sql").read_text())
db.executescript("""
    PRAGMA user_version = 1;
    INSERT INTO users VALUES (1, 'ann@example.com', '2023-05-01'),
        (2, 'Ann@Example.com', '2019-01-01'), (3, 'BO@example.com', '2024-01-01');
    INSERT INTO notes VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c');
""")
migrate(db)
with suppress(sqlite3.IntegrityError):
    db.execute("INSERT INTO users VALUES (4, 'Bo@Example.com', '2025-01-01')")
users = db.execute("SELECT id, email FROM users ORDER BY id").fetchall()
assert users == [(2, "ann@example.com"), (3, "bo@example.com")], users
notes = db.execute("SELECT user_id, body FROM notes ORDER BY id").fetchall()
assert notes == [(2, "a"), (2, "b"), (3, "c")], notes
