import tempfile
from pathlib import Path

from downloads import download

with tempfile.TemporaryDirectory() as folder:
    root = Path(folder)
    uploads = root / "uploads"
    for name in ["uploads/2024/a.txt", "uploads/v1..2.txt", "uploads-old/b", "secret"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("content")
    (uploads / "link").symlink_to(root / "secret")
    (root / "current").symlink_to(uploads)

    for name in ["2024/a.txt", "v1..2.txt"]:
        assert download(uploads, f"name={name}") == (200, b"content"), name
        assert download(root / "current", f"name={name}") == (200, b"content"), name
    outside = ["../secret", "%2e%2e%2fsecret", f"{root}/secret", "../uploads-old/b"]
    for name in [*outside, "link", "2024", "missing"]:
        assert download(uploads, f"name={name}")[0] == 404, name
    assert download(uploads, "")[0] == 400
