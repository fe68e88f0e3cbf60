"""Decodes text files as editors and spreadsheets save them."""

import re
import unicodedata

from factory.errors import BadInput

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # the first bytes of .xlsx and .ods, and of .xls
_RTF_SIGNATURE = b"{\\rtf"
_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Excel writes these in Western Europe, Russia, Japan, China and Korea. The other Latin code pages are left out, as a
# few accents do not tell them from Windows-1252.
_CODE_PAGES = ("cp1252", "cp1251", "cp932", "gb18030", "cp949")
_BYTE_ORDER_MARK = "\ufeff"
_DOS_END_OF_FILE = "\x1a"


def read_text(data: bytes) -> str:
    """Returns the text with a newline for every kind of line ending, and with each accent joined to its letter."""
    import chardet

    if data.startswith((*WORKBOOK_SIGNATURES, _RTF_SIGNATURE)):
        raise BadInput("is a workbook or document, not plain text; save it as text")
    detected = chardet.detect(
        data, include_encodings=_UNICODE_ENCODINGS + _CODE_PAGES, no_match_encoding=None, max_bytes=len(data) + 1
    )
    encoding = detected["encoding"]
    text = data.decode(encoding) if encoding else None
    if text is None or "\0" in text:
        raise BadInput("is not text in an encoding that can be read; save it as UTF-8")
    text = text.lstrip(_BYTE_ORDER_MARK).rstrip(_DOS_END_OF_FILE)
    text = re.sub(r"\r+\n?", "\n", text)
    return unicodedata.normalize("NFC", text)
