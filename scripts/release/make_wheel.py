"""Packs the tree that scripts/package.sh lays out as a wheel, and prints its path.

Usage: make_wheel.py TREE OUT VERSION SUMMARY LICENCE COMPRESSION_LEVEL
"""

import base64
import hashlib
import platform
import stat
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo


def platforms(tree: Path) -> list[str]:
    """With the static binary to fall back on, a wheel needs no particular C library."""
    is_portable = (tree / "lib/musher/musher-static").exists()
    systems = ["manylinux_2_17", "musllinux_1_1"] if is_portable else ["linux"]
    return [f"{system}_{platform.machine()}" for system in systems]


def main() -> None:
    folder, out, version, summary, licence, level = sys.argv[1:]
    tree, name = Path(folder), f"musher-{version}"
    info, tags = f"{name}.dist-info", platforms(tree)
    notices = sorted(path for path in tree.iterdir() if path.is_file())
    target = Path(out, f"{name}-py3-none-{'.'.join(tags)}.whl")
    record = []

    with ZipFile(target, "w") as wheel:

        def add(path: str, content: bytes, mode: int = 0o644) -> None:
            entry = ZipInfo(path)
            entry.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, content, ZIP_DEFLATED, int(level))
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
            record.append(f"{path},sha256={digest.decode().rstrip('=')},{len(content)}")

        def add_lines(path: str, *lines: str) -> None:
            add(f"{info}/{path}", "".join(f"{line}\n" for line in lines).encode())

        add(f"{name}.data/scripts/musher", (tree / "bin/musher").read_bytes(), 0o755)
        # An installer puts `data` in the folder that holds its `bin`.
        for binary in sorted(tree.glob("lib*/**/musher*")):
            if binary.is_file():
                path = f"{name}.data/data/{binary.relative_to(tree)}"
                add(path, binary.read_bytes(), 0o755)
        for notice in notices:
            add(f"{info}/licenses/{notice.name}", notice.read_bytes())
        add_lines(
            "METADATA",
            "Metadata-Version: 2.4",
            "Name: musher",
            f"Version: {version}",
            f"Summary: {summary}",
            f"License-Expression: {licence}",
            *(f"License-File: {notice.name}" for notice in notices),
        )
        add_lines(
            "WHEEL",
            "Wheel-Version: 1.0",
            "Generator: musher",
            "Root-Is-Purelib: false",
            *(f"Tag: py3-none-{tag}" for tag in tags),
        )
        add_lines("RECORD", *record, f"{info}/RECORD,,")
    print(target)


if __name__ == "__main__":
    main()
