"""What a parcel costs to send, in cents."""


def cost(grams: int, order_cents: int, is_express: bool = False) -> int:
    if grams <= 0 or grams > 30_000:
        raise ValueError(f"cannot send {grams} g")
    if order_cents >= 5000 and not is_express:
        return 0
    started_kilos = -(-grams // 1000)
    cents = 390 + 60 * (started_kilos - 1)
    return cents * 2 if is_express else cents
