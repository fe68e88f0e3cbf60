"""Wording that messages and methods texts share."""


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Returns "1 trial" or "1,200 trials". By default the plural ends in s."""
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural or singular + 's'}"
