"""Serves the files that people have uploaded. They may upload whole archives, which we unpack."""

from pathlib import Path
from urllib.parse import parse_qs


def download(uploads: Path, query: str) -> tuple[int, bytes]:
    """The status and body for `/download?QUERY`."""
    names = parse_qs(query).get("name")
    if not names:
        return 400, b"name is missing"
    path = uploads / names[0]
    if not path.is_file():
        return 404, b"not found"
    return 200, path.read_bytes()
