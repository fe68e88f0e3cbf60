"""Text files as editors save them."""

import re
import unicodedata

from factory.errors import BadInput

WORKBOOK_SIGNS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# Unicode, and what Excel writes in Western Europe, Russia, Japan, China and Korea. The other Latin code pages are left
# out, as a few accents do not tell them from Windows-1252.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932", "gb18030", "cp949"),
)


def read_text(data: bytes) -> str:
    if data.startswith((*WORKBOOK_SIGNS, b"{\\rtf")):
        raise BadInput("is a workbook or document, not plain text; save it as text")
    import chardet

    found = chardet.detect(data, include_encodings=_ENCODINGS, no_match_encoding=None, max_bytes=len(data) + 1)
    text = data.decode(found["encoding"]) if found["encoding"] else None
    if text is None or "\0" in text:
        raise BadInput("is not text in an encoding that can be read; save it as UTF-8")
    return unicodedata.normalize("NFC", re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a")))
