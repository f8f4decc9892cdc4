import hashlib
from pathlib import Path

from rates import Rates
from throttle import Throttle

digest = hashlib.sha256(Path("tinycache.py").read_bytes()).hexdigest()
assert digest.startswith("6ff57aba59e1310f"), "tinycache.py is not release 2.0"

now = 0.0
rates, throttle = Rates(lambda _: now, lambda: now), Throttle(lambda: now)
for now, rate, is_allowed in [
    (0, 0, True),
    (1.4, 0, False),
    (1.6, 0, True),
    (59.9, 0, True),
    (60.1, 60.1, False),
]:
    assert (rates.of("EUR"), throttle.allows("ann")) == (rate, is_allowed), now
