"""What the messages of both commands share."""


def counted(count: int, noun: str) -> str:
    """Returns `1 trial`, or `1,200 trials`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
