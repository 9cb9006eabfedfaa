"""Workbooks in each format, written by libraries that the reader does not use for values."""

import re

import xlwt
from odf import number, opendocument, style, table, text
from openpyxl import Workbook


def write_xlsx(path, rows):
    book = Workbook()
    for top, row in enumerate(rows, 1):
        for left, (value, code) in enumerate(row, 1):
            book.active.cell(top, left, value).number_format = code
    book.save(path)


def write_xls(path, rows):
    book = xlwt.Workbook()
    sheet, styles = book.add_sheet("data"), {}
    for top, row in enumerate(rows):
        for left, (value, code) in enumerate(row):
            own = styles.setdefault(code, xlwt.easyxf(num_format_str=code))
            sheet.write(top, left, value, own)
    book.save(path)


def write_ods(path, rows):
    book, sheet, styles = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data"), {}
    for row in rows:
        sheet.addElement(line := table.TableRow())
        for value, code in row:
            if value is None:
                line.addElement(table.TableCell())
                continue
            cell = table.TableCell(valuetype="string")
            if not isinstance(value, str):
                cell = table.TableCell(
                    valuetype="percentage" if code[-1] == "%" else "float", value=value
                )
            if code != "General":
                if code not in styles:
                    styles[code] = _ods_style(book, f"s{len(styles)}", code)
                cell.setAttribute("stylename", styles[code])
            cell.addElement(text.P(text=str(value)))
            line.addElement(cell)
    book.spreadsheet.addElement(sheet)
    book.save(path)


def _ods_style(book, name, code):
    before, whole, decimals, thousands, after = re.fullmatch(
        r'(?:"(.*?)")?(0+)(?:\.(0+))?(,*)"?(.*?)"?', code
    ).groups("")
    shown = (number.PercentageStyle if code[-1] == "%" else number.NumberStyle)(name=f"n{name}")
    digits = number.Number(
        minintegerdigits=len(whole),
        decimalplaces=len(decimals),
        displayfactor=1000 ** len(thousands),
    )
    for part in (number.Text(text=before), digits, number.Text(text=after)):
        shown.addElement(part)
    book.styles.addElement(shown)
    book.automaticstyles.addElement(
        style.Style(name=name, family="table-cell", datastylename=f"n{name}")
    )
    return name


WRITERS = {".xlsx": write_xlsx, ".xls": write_xls, ".ods": write_ods}


def written(path, rows):
    """A cell is a value, or a pair of a value and its number format."""
    cells = [
        [cell if isinstance(cell, tuple) else (cell, "General") for cell in row] for row in rows
    ]
    WRITERS[path.suffix](path, cells)
    return path
