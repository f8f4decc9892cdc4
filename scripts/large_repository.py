"""Makes a repository for the benchmarks, or restores the one from last time, and prints its path.

Usage: python3 scripts/large_repository.py FILES
It is kept under SCRATCH. Each folder holds 50 files or 50 folders.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SCRATCH = Path(os.environ.get("SCRATCH", Path.home() / ".cache/musher-peerbench"))
PER_FOLDER = 50
# It is among the files, and holds `count-0-end`.
COUNTER = "counter.txt"
# The threshold has git write one pack, as a clone would have, in place of loose objects.
FIRST_COMMIT = """git init -q; git config user.name a; git config user.email a@b
git config gc.auto 0; git -c core.bigFileThreshold=1 add -A; git commit -qm first"""


def repository(files: int) -> Path:
    top, draft = SCRATCH / f"files-{files}", SCRATCH / f"files-{files}.draft"
    if not top.exists():
        shutil.rmtree(draft, ignore_errors=True)
        for number in range(1, files):
            group = number // PER_FOLDER
            folder = draft / f"part-{group // PER_FOLDER}" / f"folder-{group}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"file-{number}").write_text(f"{number}\n")
        (draft / COUNTER).write_text("count-0-end\n")
        shell(draft, FIRST_COMMIT)
        draft.rename(top)
    shell(top, "git clean -qfdx; git reset -q --hard")
    return top


def shell(folder: Path, script: str) -> None:
    environment = {"PATH": os.environ["PATH"]}
    subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, check=True)


if __name__ == "__main__":
    print(repository(int(sys.argv[1])))
