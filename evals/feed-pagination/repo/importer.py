"""Imports posts from another site, which gives only the day of each."""

import sqlite3

import feed

SECONDS_PER_DAY = 86400


def import_posts(db: sqlite3.Connection, posts: list[tuple[str, int]]) -> None:
    for title, day in posts:
        feed.add(db, title, day * SECONDS_PER_DAY)
