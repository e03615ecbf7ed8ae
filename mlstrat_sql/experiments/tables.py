"""Table arguments, which next to a warehouse may also be the names of its tables."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mlstrat_sql.engines import Engine
from mlstrat_sql.errors import InputError, nearest, without_passwords
from mlstrat_sql.experiments.stores import Store
from mlstrat_sql.sql.render import QUOTED_PART, table_relation
from mlstrat_sql.tables import Source, TableLike, WarehouseSource, open_table
from mlstrat_sql.tables.files import is_file


class NamedSource(WarehouseSource):
    """Rows that the user knows by `name`."""

    def __init__(self, engine: Engine, relation: str, columns: Sequence[str], name: str) -> None:
        super().__init__(engine, relation, columns)
        self.name = name


def find_table(store: Store, table: TableLike) -> Source:
    """Text is a path if there is such a file, with a suffix, and otherwise a table's name."""
    if not isinstance(table, str) or _is_path(table):
        return open_table(table)
    # Unless it is one quoted name, the engine's error would repeat parts of it.
    if without_passwords(table) != table and not re.fullmatch(QUOTED_PART, table):
        raise InputError(f"{table} is a server's address. Give the name of a table.")
    relation = table_relation(table, store.engine.dialect)
    try:
        return NamedSource(store.engine, relation, list(store.column_types(relation)), table)
    except store.missing_table_errors:
        known = store.engine.table_names()
        raise InputError(f"There is no table or file {table}. {nearest(table, known)}") from None


def within_reach(store: Store, source: Source) -> Source:
    """Fetches a table of another connection, for which a writer must not wait with its lock."""
    if isinstance(source, WarehouseSource) and not source.is_visible_from(store.engine):
        return open_table(source.frame(source.columns))
    return source


def table_name(table: TableLike) -> str | None:
    """What an experiment remembers of a table. A file's folder may differ from run to run."""
    if isinstance(table, NamedSource):
        return _fit_to_store(table.name)
    if isinstance(table, os.PathLike) or (isinstance(table, str) and _is_path(table)):
        return Path(table).name
    return _fit_to_store(table) if isinstance(table, str) else None


def _is_path(text: str) -> bool:
    return bool(Path(text).suffix) and is_file(text)


def _fit_to_store(name: str) -> str:
    """Any parameter of a URL may be its signature."""
    return without_passwords(re.sub(r"(?s)(://[^?]*\?).*", r"\1***", name))
