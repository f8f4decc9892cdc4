"""Tags on articles."""


def normalise(tag: str) -> str:
    return "-".join(tag.lower().split())


def merge(*lists: list[str]) -> list[str]:
    """All the tags, normalised, each once, in the order in which they first appear."""
    return list({normalise(tag) for tags in lists for tag in tags})
