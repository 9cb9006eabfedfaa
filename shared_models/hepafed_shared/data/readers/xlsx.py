"""What an xlsx file says about its cells besides their values."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

from hepafed_shared.data.readers.layout import HEAD_ROWS
from hepafed_shared.data.readers.limits import MOST_BYTES, MOST_WORKBOOK_CELLS, require_at_most

_EXTENT = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_TELLING_STYLE = re.compile(rb'formatCode="(00+|[^"]*%)"|<xf [^>]*numFmtId="(9|10)"')
_FAILED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?'
    rb'(?: t="e">(?:<f[^>]*>(?:[^<]*</f>)?)?<v>([^<]*)|><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>)'
)


def require_unpacked_size(path: Path) -> None:
    """A sheet is held as a full rectangle, so one stray cell far out can exhaust the memory."""
    with ZipFile(path) as archive:
        parts = archive.infolist()
        require_at_most(MOST_BYTES, sum(part.file_size for part in parts), "bytes unpacked", path)
        for part in parts:
            with archive.open(part) as stream:
                extent = _EXTENT.search(stream.read(4096))
            if extent:
                cells = (_position(extent[1]) + 1) * int(extent[2])
                what = f"cells, as far as {(extent[1] + extent[2]).decode()}"
                require_at_most(MOST_WORKBOOK_CELLS, cells, what, path)


def failed_cells(path: Path, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of each error and each formula that was never calculated."""
    with ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        own = next(one for one in book.findall(".//{*}sheet") if one.get("name") == sheet)
        target = next(
            one.get("Target", "") for one in links if one.get("Id") in own.attrib.values()
        )
        content = archive.read(str(PurePosixPath("/xl", target))[1:])
    if b't="e"' in content or b"</f>" in content:
        for letters, row, error in _FAILED.findall(content):
            yield int(row) - 1, _position(letters), error.decode() or "(uncalculated formula)"


def telling_formats(path: Path, sheet: str, first_row: int) -> dict[int, str]:
    """The columns whose first numbers are all shown as percentages ("%") or padded ("0000")."""
    with ZipFile(path) as archive:
        styles = b"".join(archive.read(name) for name in archive.namelist() if "styles" in name)
    if not _TELLING_STYLE.search(styles):
        return {}
    from openpyxl import load_workbook  # Slow to import, and seldom needed.

    found: dict[int, set[str]] = {}
    with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, True)) as book:
        for row in book[sheet].iter_rows(min_row=first_row, max_row=first_row + HEAD_ROWS):
            for cell in row:
                if cell.value is not None and cell.data_type in "nf":
                    shown = "%" if cell.number_format.endswith("%") else cell.number_format
                    found.setdefault(cell.column - 1, set()).add(shown)
    same = {column: min(shown) for column, shown in found.items() if len(shown) == 1}
    return {column: shown for column, shown in same.items() if re.fullmatch("%|00+", shown)}


def _position(letters: bytes) -> int:
    """A is 0, and AA is 26."""
    return int(sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1]))) - 1
