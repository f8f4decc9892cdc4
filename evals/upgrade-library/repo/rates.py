"""Exchange rates, which are slow to fetch."""

from collections.abc import Callable

from tinycache import Cache


class Rates:
    def __init__(
        self, fetch: Callable[[str], float], clock: Callable[[], float]
    ) -> None:
        self.fetch = fetch
        self.cache = Cache(60_000, clock)

    def of(self, currency: str) -> float:
        rate = self.cache.get(currency)
        if rate is None:
            rate = self.fetch(currency)
            self.cache.put(currency, rate)
        return rate
