from operator import attrgetter

from shop.order import Order

LINE = "#{order.number} {order.client}"


def listing(orders: list[Order]) -> list[str]:
    ordered = sorted(orders, key=attrgetter("client", "number"))
    return [LINE.format(order=order) for order in ordered]


def totals(orders: list[Order]) -> dict[str, int]:
    cents: dict[str, int] = {}
    for order in orders:
        cents[order.client] = cents.get(order.client, 0) + order.cents
    return cents
