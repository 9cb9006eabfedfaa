"""The diagnoses that one cell affirms: "I10, E11.9 G; I21.9 A" holds I10 and E11.9."""

import re
import unicodedata

AFFIRMING = ("g", "z", "confirmed", "gesichert", "history")
NEGATING = (
    *("a", "v", "ruled out", "excluded", "suspected", "possible", "refuted", "provisional"),
    *("differential", "unconfirmed", "entered-in-error", "ausgeschlossen", "verdacht"),
)
"""What a column of certainty may say. German records write G (confirmed), Z (in the past),
A (ruled out) and V (suspected), there or after the code."""

_DOUBT = re.compile(
    r"\b(R/O|RULED?[ -]OUT|EXCLUDED|SUSPECTED|POSSIBLE|PROBABLE|QUERY|NOT?|FAMILY HISTORY( OF)?|"
    r"AUSSCHLUSS|AUSGESCHLOSSEN|VERDACHT( AUF)?)\b|\bV\. ?A\.|待排|待查|疑似|排除"
)
_SEPARATORS = r"[,;|/+†&\n、]|\bAND\b"
_SPLIT_CODE = re.compile(r"(?<![\w.])([A-Z]?\d{2,3})(?:,| *[. ] *)(\d\d?)(?![\d.])")
_MARKS = re.compile(r"[GZAV][LRB]?|[LRB][GZAV]?")
_ATTACHED = re.compile(rf"\b([A-Z]\d\d(?:\.?\d\d?)?)[*!]?({_MARKS.pattern})\b")
_NEGATED = "¬"


def affirmed(cell: str, *, attached_marks: bool = False) -> list[str]:
    """Text that is neither a code nor a known qualifier is returned too, to be refused.

    With `attached_marks`, the A of "I21.9A" is a qualifier and not part of the code.
    """
    text = _DOUBT.sub(f" {_NEGATED} ", unicodedata.normalize("NFKC", cell).upper())
    text = _SPLIT_CODE.sub(r"\1.\2", re.sub(r"""[][(){}'":]""", " ", text))
    if attached_marks:
        text = _ATTACHED.sub(r"\1 \2", text)
    pieces = [piece.strip() for piece in re.split(_SEPARATORS, text)]
    return [code[:40] for piece in pieces for code in _affirmed(piece)] if any(pieces) else [""]


def names_in(cell: str) -> list[str]:
    """The cell and its parts, for codes and names of other kinds, which are matched whole."""
    numbers = all(re.search(r"\d", word) for word in cell.split())
    return [cell, *re.split(r"[,;|+\s]" if numbers else r"[;|+\n；]", cell)]


def _affirmed(piece: str) -> list[str]:
    words = re.sub(r" +\?", "?", re.sub(r"^([A-Z]|\?) +(?=\w\d)", r"\1", piece)).split()
    codes: list[tuple[str, bool]] = []
    for word in words:
        if codes and _MARKS.fullmatch(word):
            codes[-1] = codes[-1][0], codes[-1][1] and not re.search("[AV]", word)
        elif word != _NEGATED and (code := word.strip("?*!.-")):
            codes.append((code, "?" not in word))
    if _NEGATED in words:  # Among several codes, it is unclear which one is meant.
        return [] if len(codes) == 1 else [piece]
    return [code for code, counts in codes if counts]
