"""Generated shops of any size and shape. Each is written once, and every surface reads it."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

EFFECT = 0.01
CLUSTER_SIZE = 5


@dataclass(frozen=True)
class Shape:
    text_ids: bool = False
    shuffled: bool = False
    block_size: int | None = 4  # None is one block.
    weights: tuple[int, int] = (1, 1)
    metrics: int = 1
    covariates: int = 3
    unread_columns: int = 0
    most_units: int | None = None


SHAPES = {
    "plain": Shape(),
    "text ids": Shape(text_ids=True),
    "shuffled": Shape(shuffled=True),
    "pairs": Shape(block_size=2),
    "one block": Shape(block_size=None),
    "90/10": Shape(block_size=20, weights=(9, 1)),
    "50 metrics": Shape(metrics=50),
    "30 covariates": Shape(covariates=30),
    "1,500 columns": Shape(unread_columns=1500, most_units=20_000),
}


@dataclass(frozen=True)
class Data:
    """`cohort` has what is known before assignment, and `founders` nine tenths of its rows.
    `results` adds the design and the metrics. `events` has three rows for each unit."""

    folder: Path
    shape_name: str
    units: int

    @property
    def shape(self):
        return SHAPES[self.shape_name]

    @property
    def name(self):
        return f"shop_{list(SHAPES).index(self.shape_name)}_{self.units}"

    @property
    def metrics(self):
        return [f"y{i}" for i in range(self.shape.metrics)]

    @property
    def covariates(self):
        return [f"x{i}" for i in range(self.shape.covariates)]

    @property
    def database(self):
        return self.folder / f"{self.name}.duckdb"

    def write(self, table):
        """Make sure that the database has the table."""
        with duckdb.connect(self.database) as connection:
            connection.execute(f"CREATE TABLE IF NOT EXISTS {table} AS {self._query(table)}")

    def parquet(self, table):
        if not (path := self.folder / f"{self.name}_{table}.parquet").exists():
            with duckdb.connect() as connection:
                connection.sql(self._query(table)).write_parquet(str(path))
        return path

    def _query(self, table):
        shape, units = self.shape, self.units
        unit = "'user-' || md5(i::VARCHAR)" if shape.text_ids else "i"
        if table == "events":
            values = (f"round(50 * {_uniform(y, 'k')}, 2) AS {y}" for y in self.metrics)
            return f"""
                SELECT {unit} AS id, {", ".join(values)},
                    TIMESTAMP '2026-01-01' + to_seconds((88 * 86400 * {_uniform("t", "k")})::INT) AS t
                FROM (SELECT k, ({units} * {_uniform("i", "k")})::BIGINT AS i FROM range({3 * units}) r(k))
            """  # noqa: E501
        columns = [
            f"{unit} AS id",
            f"i / {units} AS baseline",
            f"'region ' || hash(i // {CLUSTER_SIZE}) % 20 AS region",
            f"i // {CLUSTER_SIZE} AS household",
            *(f"{_uniform(x)} AS {x}" for x in self.covariates),
            *(f"((i + {c}) % 1000)::INT AS c{c}" for c in range(shape.unread_columns)),
        ]
        if table == "results":
            size, cycle = shape.block_size, sum(shape.weights)
            block = f"i // {size}" if size else "0"
            treated = f"((i + hash(i // {cycle}) % {cycle}) % {cycle} >= {shape.weights[0]})"
            signal = f"baseline + x0 + x1 * x2 + {EFFECT} * {treated}::INT"
            columns += [
                "baseline AS score",
                f"1 + {block} AS block",
                f"if({treated}, 'treatment', 'control') AS arm",
                *(f"{signal} + {_uniform(y)} AS {y}" for y in self.metrics),
            ]
        where = "WHERE i % 10 > 0" if table == "founders" else ""
        order = "ORDER BY hash(i)" if shape.shuffled else ""
        return f"SELECT {', '.join(columns)} FROM range({units}) r(i) {where} {order}"


def _uniform(salt, key="i"):
    """Hashed twice, since DuckDB's hashes of one key under two salts are correlated."""
    return f"(hash(hash({key}, '{salt}')) / 2 ** 64)"
