"""The address book and its export."""

from dataclasses import dataclass

COLUMNS = ("name", "company", "phone", "notes")


@dataclass
class Contact:
    name: str
    company: str = ""
    phone: str | None = None
    notes: str = ""


def export_csv(contacts: list[Contact]) -> str:
    lines = [",".join(COLUMNS)]
    for contact in sorted(contacts, key=lambda it: it.name.casefold()):
        lines.append(",".join(str(getattr(contact, column)) for column in COLUMNS))
    return "\n".join(lines) + "\n"
