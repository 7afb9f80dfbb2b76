"""A number with its noun, for every message that counts something."""


def counted(count: float, noun: str, plural: str = "") -> str:
    """Give "1 row" or "2,000 rows". `plural` is for words that don't just take an s."""
    return f"{count:,.15g} {noun if count == 1 else plural or f'{noun}s'}"
