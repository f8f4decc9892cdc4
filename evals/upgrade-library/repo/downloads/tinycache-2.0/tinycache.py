"""tinycache 2.0"""

from collections.abc import Callable


class Cache:
    def __init__(self, ttl: float, clock: Callable[[], float]) -> None:
        self._ttl, self._clock = ttl, clock
        self._items: dict[str, tuple[float, float]] = {}

    def set(self, key: str, value: float) -> None:
        self._items[key] = (value, self._clock() + self._ttl)

    def get(self, key: str) -> float:
        value, expiry = self._items[key]
        if self._clock() >= expiry:
            raise KeyError(key)
        return value
