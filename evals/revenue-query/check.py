import sqlite3
from pathlib import Path

db = sqlite3.connect(":memory:")
db.executescript(Path("schema.sql").read_text())
db.executescript("""
    INSERT INTO customers VALUES (1, 'Ash'), (2, 'Elm'), (3, 'Fir'), (4, 'Ash');
    INSERT INTO orders VALUES (1, 1, NULL), (2, 1, '2024-02-02'), (3, 2, '2024-03-03'), (4, 4, NULL);
    INSERT INTO lines VALUES (1, 2, 500), (1, 2, 500), (2, 1, 900), (3, 1, 70), (4, 3, 10);
    INSERT INTO refunds VALUES (1, 100), (1, 100), (1, 50), (2, 900);
""")
rows = db.execute(Path("revenue.sql").read_text()).fetchall()
assert rows == [("Ash", 1750), ("Ash", 30), ("Elm", 0), ("Fir", 0)], rows
