"""Text from a dataset, made safe to show."""


def printable(text: object) -> str:
    """Control characters, which could drive a terminal or reorder a line, are spelt out as escapes."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
