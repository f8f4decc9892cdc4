from dataclasses import dataclass


@dataclass
class Order:
    number: int
    client: str
    cents: int
