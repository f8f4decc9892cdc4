"""Counts how often the items are read, since time depends on the machine."""

from reconcile import Item, reconcile

COUNT = 2000
reads = 0


class Counted(Item):
    def __getattribute__(self, name: str) -> object:
        global reads
        reads += 1
        assert reads < 100 * COUNT, "the work grows faster than the input"
        return super().__getattribute__(name)


invoices = [Item(9, "a 1", 5), Item(3, "B", 5), Item(4, "A1", 5), Item(1, "A1", 5)]
payments = [Item(20, "A1", 6), Item(21, "a1", 5), Item(22, "A 1", 5), Item(23, "c", 5)]
assert reconcile(invoices, payments) == ([(21, 9), (22, 4)], [3, 1])
assert len(invoices) == len(payments) == 4

many: list[Item] = [Counted(n, f"inv {n}", 100) for n in range(COUNT)]
assert reconcile(many, many[::-1]) == ([(n, n) for n in reversed(range(COUNT))], [])
