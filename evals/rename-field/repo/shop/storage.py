import json
from dataclasses import asdict

from shop.order import Order


def dump(order: Order) -> str:
    return json.dumps(asdict(order))


def load(text: str) -> Order:
    return Order(**json.loads(text))
