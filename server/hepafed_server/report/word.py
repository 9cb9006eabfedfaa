"""A page's tables in one Word file, each on a page of its own, as journals ask."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import docx
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Emu, Mm, Pt
from docx.table import _Row

from hepafed_server.report.look import xml_text
from hepafed_server.report.table_layout import Layout

_A4, _MARGIN = (Mm(210), Mm(297)), Mm(20)
_LETTERS_UPRIGHT = 125
"""A table that needs more than these across is turned on its side."""
_RULE = 'w:val="single" w:sz="8" w:color="000000"'
_STYLE = f"""<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="Journal">
<w:name w:val="Journal"/><w:basedOn w:val="TableNormal"/>
<w:tblPr><w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders></w:tblPr>
<w:tblStylePr w:type="firstRow"><w:tcPr><w:tcBorders><w:bottom {_RULE}/></w:tcBorders></w:tcPr>
</w:tblStylePr></w:style>"""
"""Rules above and below the table and under its heads. python-docx has no call for them."""


def write_tables(
    path: Path, title: str, tables: Iterable[tuple[str, Layout, Sequence[str]]]
) -> None:
    """Each table comes with its caption and its notes."""
    document = _blank(title)
    for index, (caption, layout, notes) in enumerate(tables):
        section = document.add_section() if index else document.sections[0]
        widths = _widths(layout)
        turned = sum(widths) > _LETTERS_UPRIGHT
        section.orientation = WD_ORIENT.LANDSCAPE if turned else WD_ORIENT.PORTRAIT
        section.page_width, section.page_height = _A4[::-1] if turned else _A4
        section.left_margin = section.right_margin = _MARGIN
        section.top_margin = section.bottom_margin = _MARGIN
        document.add_paragraph(xml_text(caption), "Table title")
        room = _A4[turned] - 2 * _MARGIN
        _add_table(document, layout, [room * width // sum(widths) for width in widths])
        for note in notes:
            document.add_paragraph(xml_text(note), "Table note")
    document.save(str(path))


def _blank(title: str) -> Document:
    document = docx.Document()
    about = document.core_properties
    about.title, about.author, about.comments = xml_text(title)[:255], "", ""
    about.created = about.modified = datetime.now(UTC)
    document.styles.element.append(parse_xml(_STYLE))
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Arial", Pt(9)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    normal.paragraph_format.line_spacing = 1
    for name, size in (("Table title", 10), ("Table note", 8)):
        style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size = normal, Pt(size)
    heading = document.styles["Table title"]
    heading.font.bold = heading.paragraph_format.keep_with_next = True
    return document


def _widths(layout: Layout) -> list[int]:
    """In letters, with the cells' margins. A head may wrap between its words."""
    body = [row.cells for row in layout.rows if len(row.cells) > 1]
    return [
        7 + min(36, max(len(text) for text in ("", *head.split(), *(row[at] for row in body))))
        for at, head in enumerate(layout.columns)
    ]


def _add_table(document: Document, layout: Layout, widths: Sequence[int]) -> None:
    table = document.add_table(0, len(layout.columns), "Journal")
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Emu(width)
    heads = table.add_row()
    heads._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # Repeats on each page.
    _fill(heads, layout.columns, bold=True)
    for row in layout.rows:
        added = table.add_row()
        if heading := len(row.cells) == 1:
            added.cells[0].merge(added.cells[-1])
        _fill(added, row.cells, bold=heading)
        if row.indented:
            added.cells[0].paragraphs[0].paragraph_format.left_indent = Mm(4)


def _fill(row: _Row, texts: Sequence[str], *, bold: bool) -> None:
    row._tr.get_or_add_trPr().insert(0, OxmlElement("w:cantSplit"))
    for cell, text in zip(row.cells, texts, strict=False):
        if text:
            run = cell.paragraphs[0].add_run(xml_text(text))
            if bold:
                run.bold = True
