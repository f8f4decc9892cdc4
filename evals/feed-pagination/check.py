import feed

for size in (1, 2, 3, 7):
    db = feed.connect()
    times = {f"post {n}": created for n, created in enumerate([5, 9, 5, 5, 1, 9, 5])}
    for title, created in times.items():
        feed.add(db, title, created)
    seen, cursor = feed.page(db, size)
    feed.add(db, "late", 100)
    while cursor is not None and len(seen) < 20:
        assert isinstance(cursor, str)
        titles, cursor = feed.page(db, size, cursor)
        assert len(titles) <= size
        seen += titles
    assert sorted(seen) == sorted(times), seen
    assert [times[title] for title in seen] == [9, 9, 5, 5, 5, 5, 1]
