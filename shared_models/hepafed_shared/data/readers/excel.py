"""What an xlsx or an xls file says about its cells besides their values."""

import io
import re
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

from hepafed_shared.data.readers.limits import MOST_WORKBOOK_CELLS, require_at_most
from hepafed_shared.data.readers.number_formats import Appearance, telling

_EXTENT = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_BUILT_IN = {"9": "0%", "10": "0.00%"}
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def require_extent(archive: ZipFile, source: str) -> None:
    """A sheet is held as a full rectangle, so one stray cell far out can exhaust the memory."""
    for part in archive.infolist():
        with archive.open(part) as stream:
            extent = _EXTENT.search(stream.read(4096))
        if extent:
            cells = (_position(extent[1]) + 1) * int(extent[2])
            what = f"cells, as far as {(extent[1] + extent[2]).decode()}"
            require_at_most(MOST_WORKBOOK_CELLS, cells, what, source)


def xlsx_appearance(stored: bytes, sheet: str) -> Appearance:
    found = Appearance()
    with ZipFile(io.BytesIO(stored)) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        own = next(one for one in book.findall(".//{*}sheet") if one.get("name") == sheet)
        target = next(
            one.get("Target", "") for one in links if one.get("Id") in own.attrib.values()
        )
        cells = archive.read(_part(target))
        parts = [one.get("Target", "") for one in links if one.get("Type", "").endswith("/styles")]
        codes = _telling_styles(archive.read(_part(parts[0]))) if parts else {}
    for letters, row in _UNCALCULATED.findall(cells) if b"<f" in cells else ():
        found.failures[int(row) - 1, _position(letters)] = "(uncalculated formula)"
    # Most sheets use none of those styles, and are spared a second reading.
    if "0" in codes or (
        codes and re.search(f"""\\ss=["']({"|".join(codes)})["']""".encode(), cells)
    ):
        found.formats = {at: codes[style] for at, style in _styled(cells) if style in codes}
    return found


def _part(target: str) -> str:
    return str(PurePosixPath("/xl", target))[1:]


def _telling_styles(styles: bytes) -> dict[str, str]:
    """The number format of each such style, by the style's number."""
    root = ElementTree.fromstring(styles)
    codes = _BUILT_IN | {
        one.get("numFmtId", ""): one.get("formatCode", "")
        for one in root.findall("{*}numFmts/{*}numFmt")
    }
    used = (codes.get(one.get("numFmtId", "0"), "") for one in root.findall("{*}cellXfs/{*}xf"))
    return {str(at): code for at, code in enumerate(used) if telling(code)}


def _styled(sheet: bytes) -> Iterator[tuple[tuple[int, int], str]]:
    """Each cell's place and style. A row or a cell that gives no place follows the last."""
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(sheet)):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")
                column = _position(letters.encode()) if letters else column + 1
                yield (row, column), cell.get("s", "0")
            element.clear()


def xls_appearance(stored: bytes, name: str) -> Appearance:
    import xlrd

    found = Appearance()
    try:
        book = xlrd.open_workbook(file_contents=stored, formatting_info=True, logfile=io.StringIO())
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, AssertionError) as error:
        raise ValueError(f"its number formats cannot be read: {error}") from None
    sheet = book.sheet_by_name(name)
    codes = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            if cell.ctype == xlrd.XL_CELL_NUMBER and telling(codes[cell.xf_index]):
                found.formats[row, column] = codes[cell.xf_index]
    return found


@cache
def _position(letters: bytes) -> int:
    """A is 0, and AA is 26."""
    return int(sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1]))) - 1
