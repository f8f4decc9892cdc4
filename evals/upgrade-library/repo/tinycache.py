"""tinycache 1.4"""

from collections.abc import Callable


class Cache:
    def __init__(self, ttl_ms: int, clock: Callable[[], float]) -> None:
        self._ttl, self._clock = ttl_ms / 1000, clock
        self._items: dict[str, tuple[float, float]] = {}

    def put(self, key: str, value: float) -> None:
        self._items[key] = (value, self._clock() + self._ttl)

    def get(self, key: str) -> float | None:
        value, expiry = self._items.get(key, (None, 0.0))
        return value if self._clock() < expiry else None
