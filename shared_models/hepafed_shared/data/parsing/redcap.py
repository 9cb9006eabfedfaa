"""REDCap's data dictionary, by which a raw export and a labelled one become the same table."""

import html
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Self

from hepafed_shared.data.readers.cells import Cells, Table, name_key
from hepafed_shared.data.readers.delimited import read_delimited
from hepafed_shared.data.readers.entries import Entry, parent, stem, suffix, visible
from hepafed_shared.data.readers.files import is_dictionary
from hepafed_shared.data.readers.problems import DataError

# Each as the download and as the API call it.
_HEADERS = {
    "name": ("Variable / Field Name", "field_name"),
    "kind": ("Field Type", "field_type"),
    "label": ("Field Label", "field_label"),
    "choices": ("Choices, Calculations, OR Slider Labels", "select_choices_or_calculations"),
    "note": ("Field Note", "field_note"),
    "validation": (
        "Text Validation Type OR Show Slider Number",
        "text_validation_type_or_show_slider_number",
    ),
    "low": ("Text Validation Min", "text_validation_min"),
    "high": ("Text Validation Max", "text_validation_max"),
    "identifier": ("Identifier?", "identifier"),
}
_FIXED = {"yesno": {"0": "No", "1": "Yes"}, "truefalse": {"0": "False", "1": "True"}}


@dataclass(frozen=True)
class Field:
    """One column of an export. A checkbox field has one for each of its choices."""

    name: str
    kind: str
    label: str
    choices: dict[str, str]
    note: str
    validation: str
    low: str
    high: str
    identifier: str


@dataclass(frozen=True)
class Dictionary:
    fields: list[Field]

    @classmethod
    def read(cls, file: Entry) -> Self | None:
        """None if the file is no dictionary of REDCap's."""
        if suffix(file) != ".csv":
            return None
        try:
            table = read_delimited(file, [*_HEADERS["name"], *_HEADERS["kind"]], None)
        except DataError:
            return None
        found = {
            key: [at for one in own for at in table.find(one)] for key, own in _HEADERS.items()
        }
        if not (found["name"] and found["kind"] and found["label"]):
            return None
        rows = (
            {key: table.columns[at[0]].text(row) if at else "" for key, at in found.items()}
            for row in range(len(table))
        )
        fields = [field for row in rows for field in _fields(row) if field.name]
        return cls(fields) if fields else None

    def decode(self, table: Table) -> Table | None:
        """With the fields' names and codes, and their labels attached. None for another table."""
        by_name = {name_key(field.name): field for field in self.fields}
        fields, by_label = (
            [by_name.get(name_key(one)) for one in table.headers],
            self._labelled(table),
        )
        if labelled := by_label.count(None) < fields.count(None):
            fields = by_label
        if self.fields[0] not in fields:
            return None
        pairs = list(zip(fields, table.columns, strict=True))
        labelled |= any(field and _shows_labels(field, cells) for field, cells in pairs)
        return replace(
            table,
            headers=[
                one.name if one else own for one, own in zip(fields, table.headers, strict=True)
            ],
            columns=[_decoded(one, cells, labelled) if one else cells for one, cells in pairs],
        )

    def _labelled(self, table: Table) -> list[Field | None]:
        """Fields that share a label are told apart by their order, if all are there and the
        columns are in the dictionary's order."""
        places, keys = defaultdict(list), list(map(_label_key, table.headers))
        for at, field in enumerate(self.fields):
            places[_label_key(field.label)].append(at)
        whole = {key for key, count in Counter(keys).items() if count == len(places[key])}
        unique = {key for key in whole if len(places[key]) == 1}
        found = [places[key].pop(0) if key in whole else None for key in keys]
        order = [at for at in found if at is not None]
        sure = whole if order == sorted(order) else unique
        return [
            self.fields[at] if at is not None and key in sure else None
            for key, at in zip(keys, found, strict=True)
        ]


def dictionaries_beside(file: Entry) -> list[Entry]:
    """Those in the export's folder. With several, the one of the same project."""
    found = list(filter(is_dictionary, visible(parent(file))))
    project = re.split(r"(?i)[-_ ]?data", stem(file))[0]
    own = [
        one for one in found if re.split(r"(?i)[-_ .]?(?:data|dictionary)", stem(one))[0] == project
    ]
    return own or (found if len(found) == 1 else [])


def _fields(row: dict[str, str]) -> list[Field]:
    row = row | {"label": _plain(row["label"]), "kind": row["kind"].lower()}
    listed = row.pop("choices") if row["kind"] in ("radio", "dropdown", "checkbox") else ""
    row.pop("choices", None)
    pairs = (one.partition(",") for one in re.split(r"\||\\n|\n", listed) if "," in one)
    choices = {code.strip(): _plain(label) for code, _, label in pairs}
    field = Field(**row, choices=_FIXED.get(row["kind"], choices))
    if field.kind != "checkbox":
        return [] if field.kind == "descriptive" else [field]
    return [
        replace(
            field,
            name=f"{field.name}___{re.sub(r'[^a-z0-9]', '_', code.lower())}",
            label=f"{field.label} (choice={label})",
            choices={"0": "Unchecked", "1": "Checked"},
            note=label,
        )
        for code, label in choices.items()
    ]


def _plain(text: str) -> str:
    return " ".join(html.unescape(re.sub(r"</?[a-zA-Z][^>]*>", " ", text)).split())


def _label_key(label: str) -> str:
    return name_key(re.sub("['\"]", "", _plain(label)))


def _shows_labels(field: Field, cells: Cells) -> bool:
    return bool(set(cells.texts.to_pylist()) & (set(field.choices.values()) - field.choices.keys()))


def _decoded(field: Field, cells: Cells, labelled: bool) -> Cells:
    if labelled and field.choices:
        codes = {label: code for code, label in field.choices.items()}
        if field.kind == "checkbox" and field.note in cells.texts.to_pylist():
            codes |= {field.note: "1", "": "0"}  # An export may write the choice, or else nothing.
        cells = cells.respelt(codes)
    return replace(cells, labels=field.choices, title=field.label)
