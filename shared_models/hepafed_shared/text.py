"""The text of a user's file: a table, a study file or a mapping file."""

import io

import chardet

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")


def decode(content: bytes, encoding: str | None = None) -> str:
    """With every line ending as "\\n". Raises UnicodeError if it is not text."""
    encoding = encoding or chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS
    ).get("encoding")
    return io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8").read().lstrip("\ufeff")
