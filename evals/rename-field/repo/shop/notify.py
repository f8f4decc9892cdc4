from collections.abc import Callable
from dataclasses import dataclass

from shop.order import Order


@dataclass
class Notifier:
    client: Callable[[str], None]

    def shipped(self, order: Order) -> None:
        self.client(f"Dear {order.client}, order {order.number} has shipped.")
