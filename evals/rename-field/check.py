import json

from shop import report, storage
from shop.notify import Notifier
from shop.order import Order

new = Order(number=2, customer="Ash", cents=5)
old = storage.load('{"number": 1, "client": "Birch", "cents": 7}')
assert not hasattr(new, "client") and old.customer == "Birch"
assert json.loads(storage.dump(old)) == {"number": 1, "customer": "Birch", "cents": 7}
assert storage.load(storage.dump(new)) == new
assert report.listing([old, new]) == ["#2 Ash", "#1 Birch"]
assert report.totals([old, new, old]) == {"Birch": 14, "Ash": 5}
sent: list[str] = []
Notifier(client=sent.append).shipped(new)
assert sent == ["Dear Ash, order 2 has shipped."]
