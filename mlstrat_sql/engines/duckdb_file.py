"""Opening a DuckDB database, and saying when and where it spills to disk."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import duckdb

from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.errors import InputError
from mlstrat_sql.files import FORMATS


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
        return limited(connection)
    # DuckDB opens such files as .csv.gz as a database in memory, which would lose what is stored.
    where = "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
    if connection.execute(where).fetchall() == [(None,)]:
        connection.close()
        raise is_a_table
    # It would spill beside the file. Settings are shared, so whoever opened it first keeps theirs.
    is_first = connection.execute("FROM duckdb_connection_count()").fetchall() == [(1,)]
    if is_first and not os.access(file.parent, os.W_OK):
        connection.execute("SET temp_directory = ?", [spill_folder()])
    return limited(connection)


def limited(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """There is no default, since a limit also fails the user's own queries that cannot spill."""
    if limit := os.environ.get("MLSTRAT_MEMORY_LIMIT"):
        try:
            connection.execute("SET memory_limit = ?", [limit])
        except duckdb.ParserException:
            connection.close()
            raise InputError(f"MLSTRAT_MEMORY_LIMIT is {limit}. Give a size such as 2GB.") from None
    return connection


def spill_folder() -> str:
    """DuckDB makes it when it first spills, and removes it when the database closes."""
    return str(Path(tempfile.gettempdir(), unique_name("spill")))


def _is_database(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(12)[8:] == b"DUCK"
    return False
