"""A SQL database, through SQLAlchemy. It is only ever sent SELECT statements."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sql
from sqlalchemy.engine import ObjectKind

from hepafed_shared.data.readers.cells import Cells, Table, name_key
from hepafed_shared.data.readers.frames import mixed_cells
from hepafed_shared.data.readers.limits import require_size
from hepafed_shared.data.readers.problems import table_error
from hepafed_shared.data.readers.source import Among, Opener, Request, Source

_BATCH = 50_000


class Database(Source):
    filters = True

    def __init__(
        self, url: str, folder: Path, password_env: str = "", schemas: Sequence[str] = ()
    ) -> None:
        """`url` has no password. The path of a SQLite file starts from `folder`."""
        self._url, self._folder, self._variable, self._schemas = url, folder, password_env, schemas
        self._tables: dict[str | None, dict[str, Any]] = {}

    def find(self, name: str) -> Opener | None:
        own, dot, name = name.rpartition(".")
        schemas: Sequence[str | None] = [own] if dot else self._schemas
        for schema in schemas or [None]:
            for table in self._columns(schema):
                if name_key(table) == name_key(name):
                    return partial(self._read, schema, table)
        return None

    def only(self) -> Opener | None:
        schema = self._schemas[0] if self._schemas else None
        tables = list(self._columns(schema))
        return partial(self._read, schema, tables[0]) if len(tables) == 1 else None

    def _columns(self, schema: str | None) -> dict[str, Any]:
        """Of each table and view."""
        if schema not in self._tables:
            with self._connection() as connection:
                found = sql.inspect(connection).get_multi_columns(schema, kind=ObjectKind.ANY)
            self._tables[schema] = {name: columns for (_, name), columns in found.items()}
        return self._tables[schema]

    def _read(self, schema: str | None, name: str, request: Request) -> Table:
        source = f"{self._url}, table {name!r}"
        types = {one["name"]: one["type"] for one in self._columns(schema)[name]}
        wanted = set(map(name_key, request.headers))
        # OMOP's own key for each row takes the place of a row number in messages.
        key = next((one for one in types if name_key(one) == name_key(f"{name}_id")), None)
        key = key if key and isinstance(types[key], sql.Integer) and not request.distinct else None
        chosen = [one for one in types if request.whole or name_key(one) in wanted or one == key]
        # Without types, the values come as they are stored, and are parsed as a file's are.
        table = sql.table(name, *map(sql.column, types), schema=schema)
        query = sql.select(*(table.c[one] for one in chosen or types))
        for choices in filter(None, request.where):
            tests = [
                _among(table.c[one], types[one], choice)
                for choice in choices
                for one in types
                if name_key(one) == name_key(choice.column)
            ]
            query = query.where(sql.or_(*tests) if tests else sql.false())
        batches: list[list[Cells]] = [[mixed_cells([]) for _ in query.selected_columns]]
        size = 0
        with self._connection() as connection:
            found = connection.execution_options(yield_per=_BATCH).execute(
                query.distinct() if request.distinct else query
            )
            for rows in found.partitions():
                require_size(source, size := size + len(rows), len(batches[0]))
                batches.append(list(map(mixed_cells, zip(*rows, strict=True))))
        read = dict(
            zip(chosen or types, map(Cells.joined, zip(*batches, strict=True)), strict=True)
        )
        numbers = np.arange(1, size + 1)
        if key and all(map(str.isdecimal, texts := read[key].texts.to_pylist())):
            numbers = np.array(texts, np.int64)[read[key].codes]
        columns = [read.get(one) or Cells.repeating("", size) for one in types]
        return Table(source, list(types), columns, numbers)

    @contextmanager
    def _connection(self) -> Iterator[sql.Connection]:
        """No error leaves here with the statement, which has patients' ids, or the password."""
        password = os.environ.get(self._variable, "")
        try:
            with self._engine.connect() as connection:
                yield connection
        except ImportError as error:
            message = f"its driver is not installed ({error.name}). For PostgreSQL, install "
            raise table_error(self._url, message + "hepafed[postgresql].") from None
        except sql.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            cause = cause.replace(password, "…") if password else cause
            lacking = "password" in cause and not password
            hint = f" Put the password in the environment variable {self._variable}." * lacking
            raise table_error(self._url, f"the database says: {cause[:300]}.{hint}") from None

    @cached_property
    def _engine(self) -> sql.Engine:
        url = sql.make_url(self._url)
        options: dict[str, Any] = {"poolclass": sql.NullPool}
        if url.get_backend_name() == "sqlite":
            place = (self._folder / (url.database or "")).resolve().as_uri()
            options["creator"] = partial(sqlite3.connect, f"{place}?mode=ro", uri=True)
            return sql.create_engine("sqlite://", **options)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
            options["connect_args"] = {"connect_timeout": 20}
        if url.get_backend_name() == "postgresql":
            options["execution_options"] = {"postgresql_readonly": True}
        return sql.create_engine(url.set(password=os.environ.get(self._variable)), **options)


def _among(column: sql.ColumnClause[Any], kind: object, choice: Among) -> sql.ColumnElement[bool]:
    """Text is compared loosely, so that an id in another spelling is fetched, and then reported.

    SQLAlchemy escapes the values and writes them out, since drivers limit a statement's parameters.
    """
    values: list[Any]
    if isinstance(kind, sql.Integer | sql.Numeric | sql.Float):
        values = sorted({int(one) for one in choice.values if one.isdecimal() and len(one) < 19})
        return column.in_(
            sql.bindparam(None, values, sql.BigInteger, expanding=True, literal_execute=True)
        )
    values = sorted(
        {
            spelt
            for one in choice.values
            for spelt in (one, one.lower(), one.lstrip("0"), f"{one}.0")
        }
    )
    listed = sql.bindparam(None, values, sql.String, expanding=True, literal_execute=True)
    text = sql.func.trim(sql.cast(column, sql.Text))
    return sql.or_(text.in_(listed), sql.func.lower(text).in_(listed))
