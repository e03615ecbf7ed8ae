"""Opening a DuckDB file, with a bound on its memory."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakKeyDictionary

import duckdb

from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.errors import InputError
from mlstrat_sql.files import FORMATS

# DuckDB's own default is 80% of the machine. Beyond the limit, it spills to disk.
MEMORY_LIMIT = "2300MiB"
# Also as a commit or a Python function reports it.
_OUT_OF_MEMORY = re.compile("Out of Memory Error|(could not|failed to) (allocate|pin)")
# For each connection that was given the limit: how DuckDB shows it, and what it replaced.
_BOUNDED: WeakKeyDictionary[duckdb.DuckDBPyConnection, tuple[str, str]] = WeakKeyDictionary()


def open_database(path: str, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    file = Path(path).expanduser()
    is_a_table = InputError(f"{path} is a table, not a database. Name one such as shop.duckdb.")
    if file.suffix.lower() in FORMATS and not _is_database(file):
        raise is_a_table
    try:
        connection = duckdb.connect(path, read_only=read_only)
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise InputError(
                f"{path} is open in another process, and DuckDB lets no one else in while a "
                "writer holds a file. Close it there, or work on a copy."
            ) from None
        raise InputError(f"{path} cannot be opened as a DuckDB database. {error}") from None
    if not file.is_file():
        return connection
    # DuckDB opens such files as .csv.gz as a database in memory, which would lose what is stored.
    where = "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
    if connection.execute(where).fetchall() == [(None,)]:
        connection.close()
        raise is_a_table
    # Settings belong to the database, so one that the user already has open keeps theirs.
    if connection.execute("FROM duckdb_connection_count()").fetchall() == [(1,)]:
        _bound_memory(connection, file.parent)
    return connection


def spill_folder() -> str:
    """DuckDB makes it when it first spills, and removes it when the database closes."""
    return str(Path(tempfile.gettempdir(), unique_name("spill")))


def is_held_back(connection: duckdb.DuckDBPyConnection, error: duckdb.Error) -> bool:
    """Whether a statement failed for the limit that `open_database` set, and not for the user's."""
    if connection not in _BOUNDED or not _OUT_OF_MEMORY.search(str(error)):
        return False
    try:
        return _limit(connection) == _BOUNDED[connection][0]
    except duckdb.TransactionException:  # The statement took an open transaction down with it.
        return False


@contextmanager
def unbounded(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    connection.execute("SET memory_limit = ?", [_BOUNDED[connection][1]])
    try:
        yield
    finally:
        with suppress(duckdb.OutOfMemoryException):  # What is in use may not fit any more.
            connection.execute("SET memory_limit = ?", [MEMORY_LIMIT])


def _bound_memory(connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
    if not os.access(folder, os.W_OK):  # DuckDB would spill beside the file.
        connection.execute("SET temp_directory = ?", [spill_folder()])
    default = _limit(connection)
    is_lower = "SELECT parse_formatted_bytes(?) < parse_formatted_bytes(?)"
    if connection.execute(is_lower, [MEMORY_LIMIT, default]).fetchall() == [(True,)]:
        connection.execute("SET memory_limit = ?", [MEMORY_LIMIT])
        _BOUNDED[connection] = _limit(connection), default


def _limit(connection: duckdb.DuckDBPyConnection) -> str:
    return str(connection.execute("SELECT current_setting('memory_limit')").fetchall()[0][0])


def _is_database(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(12)[8:] == b"DUCK"
    return False
