"""Models kept in a DuckDB database, in the table mlstrat.models.

The store works on a cursor of its own, outside the caller's transaction. A function that is called
from SQL has no other choice, and one rule for everybody means that a name always stands for its
latest fit.
"""

import hashlib
import threading

import duckdb

from mlstrat_sql.engines.duckdb import DuckDB
from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.learning.model import Model

# Only one process can write to a database, so this is enough to keep two saves from conflicting.
_ONE_WRITE_AT_A_TIME = threading.Lock()


def save_model(connection: duckdb.DuckDBPyConnection, name: str, model: Model) -> None:
    """Store a model in the current database, in place of any other of that name."""
    ModelStore.of(connection).save(name, model)


def load_model(connection: duckdb.DuckDBPyConnection, name: str) -> Model:
    """The model of that name in the current database."""
    return ModelStore.of(connection).load(name)[1]


class ModelStore:
    def __init__(self, connection: duckdb.DuckDBPyConnection, database: str) -> None:
        self._connection = connection
        self._database = database
        # In full, since mlstrat.models is ambiguous in a file called mlstrat.duckdb.
        self._schema = '"{}".mlstrat'.format(database.replace('"', '""'))

    @classmethod
    def of(cls, connection: duckdb.DuckDBPyConnection) -> "ModelStore":
        return cls(connection, DuckDB(connection).query("SELECT current_database()").item())

    def require_writable(self, name: object) -> None:
        if not isinstance(name, str) or not name:
            raise InputError(f"A model's name is text, such as 'spend_model', not {name!r}.")
        with self._connection.cursor() as cursor:
            read_only = "FROM duckdb_databases() WHERE database_name = ? AND readonly"
            if cursor.execute(read_only, [self._database]).fetchall():
                raise InputError(
                    f"The database {self._database} is read-only, so the model {name} cannot be "
                    "stored. Open it for writing."
                )

    def save(self, name: str, model: Model) -> None:
        self.require_writable(name)
        data = model.to_bytes()
        digest = hashlib.sha256(data).hexdigest()
        with _ONE_WRITE_AT_A_TIME, self._connection.cursor() as cursor:
            cursor.begin()
            cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
            cursor.execute(f"""
                CREATE TABLE IF NOT EXISTS {self._schema}.models (
                    name VARCHAR NOT NULL,
                    format_version INTEGER NOT NULL,
                    learner VARCHAR NOT NULL,
                    covariates VARCHAR[] NOT NULL,
                    r2 DOUBLE,
                    saved_at TIMESTAMPTZ NOT NULL,
                    digest VARCHAR NOT NULL,
                    model BLOB NOT NULL
                )""")
            cursor.execute(f"DELETE FROM {self._schema}.models WHERE name = ?", [name])
            cursor.execute(
                f"INSERT INTO {self._schema}.models VALUES (?, ?, ?, ?, ?, now(), ?, ?)",
                [
                    name,
                    model.format_version,
                    model.learner,
                    model.covariates,
                    model.r2,
                    digest,
                    data,
                ],
            )
            cursor.commit()

    def has(self, name: str) -> bool:
        """Whether or not this release can read it."""
        with self._connection.cursor() as cursor:
            return name in dict(self._digests(cursor))

    def load(self, name: str, known: tuple[str, Model] | None = None) -> tuple[str, Model]:
        """A model's digest and the model. If `known` is still current, nothing more is read."""
        with self._connection.cursor() as cursor:
            cursor.begin()  # Both reads see the same fit.
            rows = self._digests(cursor)
            names = [stored for stored, _ in rows]
            if name not in names:
                raise InputError(
                    f"There is no model named {name} in the database {self._database}. "
                    f"{nearest(str(name), sorted(names))} mlstrat_fit stores one."
                )
            if names.count(name) > 1:
                raise InputError(
                    f"mlstrat.models has {names.count(name)} rows named {name}. "
                    "Delete all but one, or fit the model again."
                )
            digest = rows[names.index(name)][1]
            if known and known[0] == digest:
                return known
            read = f"SELECT model FROM {self._schema}.models WHERE name = ?"
            data = cursor.execute(read, [name]).fetchall()[0][0]
        return digest, Model.from_bytes(data, source=f"The stored model {name}")

    def _digests(self, cursor: duckdb.DuckDBPyConnection) -> list[tuple[str, str]]:
        try:
            return cursor.execute(f"SELECT name, digest FROM {self._schema}.models").fetchall()
        except duckdb.CatalogException:
            return []
