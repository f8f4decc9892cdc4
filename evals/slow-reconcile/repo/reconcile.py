"""Matches the bank's payments to our invoices."""

from dataclasses import dataclass


@dataclass
class Item:
    id: int
    reference: str
    cents: int


def clean(reference: str) -> str:
    return reference.replace(" ", "").upper()


def reconcile(
    invoices: list[Item], payments: list[Item]
) -> tuple[list[tuple[int, int]], list[int]]:
    """The (payment, invoice) ids that match, and the ids of the unpaid invoices."""
    unpaid, pairs = list(invoices), []
    for payment in payments:
        for invoice in unpaid:
            is_same = clean(invoice.reference) == clean(payment.reference)
            if is_same and invoice.cents == payment.cents:
                pairs.append((payment.id, invoice.id))
                unpaid.remove(invoice)
                break
    return pairs, [invoice.id for invoice in unpaid]
