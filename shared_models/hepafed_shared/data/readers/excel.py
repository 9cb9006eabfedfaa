"""What an xlsx or an xls file says about its cells besides their values."""

import io
import re
import warnings
from contextlib import closing
from html import unescape
from pathlib import PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

from hepafed_shared.data.readers.limits import MOST_WORKBOOK_CELLS, require_at_most
from hepafed_shared.data.readers.number_formats import Appearance, telling

_EXTENT = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_BUILT_IN_PERCENT = re.compile(r"""numFmtId=["'](9|10)["']""")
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
        cells = archive.read(str(PurePosixPath("/xl", target))[1:])
        styles = "".join(archive.read(n).decode() for n in archive.namelist() if "styles" in n)
    for letters, row in _UNCALCULATED.findall(cells) if b"<f" in cells else ():
        found.failures[int(row) - 1, _position(letters)] = "(uncalculated formula)"
    codes = (unescape(code) for _, code in re.findall(r"""formatCode=(["'])(.*?)\1""", styles))
    if _BUILT_IN_PERCENT.search(styles) or any(map(telling, codes)):
        from openpyxl import load_workbook  # Slow to import and to read, and seldom needed.

        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(io.BytesIO(stored), read_only=True)) as opened,
        ):
            opened[sheet].reset_dimensions()
            for cell in (cell for row in opened[sheet].iter_rows() for cell in row):
                if cell.value is not None and telling(cell.number_format):
                    found.formats[cell.row - 1, cell.column - 1] = cell.number_format
    return found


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


def _position(letters: bytes) -> int:
    """A is 0, and AA is 26."""
    return int(sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1]))) - 1
