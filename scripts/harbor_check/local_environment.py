"""A Harbor environment with no container: a directory on this machine stands in for `/`."""

import asyncio
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from typing import override

from harbor.environments.base import BaseEnvironment, ExecResult

FOLDERS = (
    "app",
    "installed-agent",
    "logs/agent",
    "logs/artifacts",
    "logs/verifier",
    "tests",
)
CONTAINERS_PATH = re.compile(r"(?<![\w./-])/(?=(app|installed-agent|logs|tests)\b)")


class LocalEnvironment(BaseEnvironment):
    """Runs everything as this user. Scripts find the stand-in for `/` in `$ROOT`."""

    _groups: tuple[int, ...] = ()

    @staticmethod
    @override
    def type() -> str:
        return "local"

    @override
    def _validate_definition(self) -> None:
        """There is no image to build."""

    @property
    def _root(self) -> Path:
        return self.trial_paths.trial_dir / "root"

    def _moved(self, text: str) -> str:
        return CONTAINERS_PATH.sub(f"{self._root}/", text)

    @override
    async def start(self, force_build: bool) -> None:
        for folder in FOLDERS:
            (self._root / folder).mkdir(parents=True)

    @override
    async def stop(self, delete: bool) -> None:
        """Ends what its commands left running, as removing a container would."""
        for group in self._groups:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)

    @override
    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        shutil.copy(source_path, self._moved(target_path))

    @override
    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        shutil.copytree(source_dir, self._moved(target_dir), dirs_exist_ok=True)

    @override
    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        shutil.copy(self._moved(source_path), target_path)

    @override
    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        shutil.copytree(self._moved(source_dir), target_dir, dirs_exist_ok=True)

    @override
    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """Like `docker exec`, it leaves the command running if it is cancelled."""
        assert "install -y" not in command, "this machine is not a container"
        own = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._root),
            "ROOT": str(self._root),
        }
        process = await asyncio.create_subprocess_exec(
            *["bash", "-c", self._moved(command)],
            cwd=self._moved(cwd or "/app"),
            env=own | (self._merge_env(env) or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        stdout, stderr = b"", b""
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        finally:
            # Only a group that is still in use keeps its id from being given to another.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 0)
                self._groups += (process.pid,)
        return ExecResult(
            stdout=stdout.decode(),
            stderr=stderr.decode(),
            return_code=await process.wait(),
        )
