"""Text files as editors save them."""

import re
import unicodedata

from factory.errors import BadInput

WORKBOOK_SIGNS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_text(data: bytes) -> str:
    if data.startswith((*WORKBOOK_SIGNS, b"{\\rtf")):
        raise BadInput("is a workbook or document, not plain text; save it as text")
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise BadInput("is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return unicodedata.normalize("NFC", re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a")))
