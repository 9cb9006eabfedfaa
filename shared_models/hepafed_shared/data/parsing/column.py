"""One of the study's columns, found in a site's table."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hepafed_shared.arrays import Bools
from hepafed_shared.data.readers.cells import Cells, Table
from hepafed_shared.data.readers.problems import Problem, quoted
from hepafed_shared.study.columns import token

DASHES = frozenset({"-", "--", "---", "–", "—", "——", "−"})
USUAL_MARKS = DASHES | {
    *("", ".", "?", "/", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "\\n"),
    *("null", "(null)", "#null!", "none", "missing", "unknown", "unk", "nd", "n.d.", "not done"),
    *("not available", "not recorded", "(blank)", "k.a.", "未知", "不详", "缺失", "未查", "未测"),
}
"""For a missing value, as tokens. A level that the study declares is never taken for one."""
SAYS_MISSING = USUAL_MARKS - {"", "none", *DASHES}
"""As a code's label."""


@dataclass(frozen=True)
class Column:
    name: str
    header: str
    cells: Cells
    table: Table
    marks: frozenset[str]
    """The study's and the site's own marks for a missing value, as tokens."""
    where: str
    """The part of the mapping file that describes the table."""
    problems: list[Problem]

    def marked(self, among: Bools, marks: Collection[str] | None = None) -> Bools:
        """Which of the texts picked by `among` say that the value is missing."""
        marks = self.marks | USUAL_MARKS if marks is None else marks
        marked = np.zeros(len(among), bool)
        if among.any():
            texts = self.cells.texts.filter(among).to_pylist()
            marked[among] = [token(text) in marks for text in texts]
        return marked

    def labelled(self) -> Self:
        """With each code's value label in its place, unless the code is marked as missing."""
        labels = self.cells.labels.items()
        spellings = {code: "" if token(code) in self.marks else label for code, label in labels}
        return replace(self, cells=self.cells.respelt(spellings))

    def coded(self, declared: Collection[str] = ()) -> Self:
        """Without the codes whose label, such as "unknown", says that the value is missing."""
        marks = self.marks | SAYS_MISSING
        labels = self.cells.labels.items()
        blanks = {code: "" for code, to in labels if token(to) in marks and code not in declared}
        return replace(self, cells=self.cells.respelt(blanks))

    def report(self, rows: Bools | None, message: str) -> None:
        """Records a problem with the marked rows, if any, or with None of the whole column."""
        if rows is None or rows.any():
            numbers = () if rows is None else tuple(self.table.rows[rows].tolist())
            self.problems.append(
                Problem(self.table.source, self.name, numbers, message, self.header)
            )

    def refuse_rows(self, rows: Bools, message: str) -> None:
        """Records a problem with the marked rows, if any, and quotes the first few."""
        if rows.any():
            self.report(rows, f"{quoted(self.cells.take(rows).texts[:4].to_pylist())}: {message}")

    def refuse(self, texts: Bools, message: str) -> None:
        """Records a problem with the marked texts, if any, and quotes the first few."""
        if texts.any():
            examples = self.cells.texts.filter(texts)[:4].to_pylist()
            hint = garbled(examples, self.where)
            self.report(texts[self.cells.codes], f"{quoted(examples)}: {message}{hint}")


def garbled(texts: Iterable[str], where: str) -> str:
    """Ends a message about texts that the wrong encoding could have spoilt."""
    advice = f' If the text is garbled, set encoding = "…" in {where}, or save it as UTF-8.'
    return "" if "".join(texts).isascii() else advice
