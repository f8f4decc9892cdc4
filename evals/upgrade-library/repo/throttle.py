"""Keeps people from asking for a sign-in code too often."""

from collections.abc import Callable

import tinycache


class Throttle:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.recent = tinycache.Cache(1500, clock)

    def allows(self, user: str) -> bool:
        if self.recent.get(user) is not None:
            return False
        self.recent.put(user, 1)
        return True
