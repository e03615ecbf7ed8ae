"""Experiments in Spark's catalog, whose plain tables have neither transactions nor locks.

Rows are first written to a folder that no reader knows. Adding that folder as a partition then
takes one step in the catalog, which refuses a partition that exists. Each wave is a partition, and
so is each row of mlstrat.experiments, so of two writers that race only one can succeed.
"""

import hashlib
from contextlib import AbstractContextManager
from typing import Any

import polars as pl
from pyspark.errors import AnalysisException, ArithmeticException

from mlstrat_sql.designs.arm_models import Scorer
from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.engines.spark import Spark
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.stores.base import Record, Store


class SparkStore(Store):
    engine: Spark
    text_type = "string"
    missing_table_errors = (AnalysisException,)
    cast_errors = (ArithmeticException,)

    def writing(self) -> AbstractContextManager[Any]:
        return self.engine.shared.lock

    def column_types(self, relation: str) -> dict[str, str]:
        described = f"describe query select * from {relation} as t"
        columns = self.engine.cancellable(lambda: self.engine.session.sql(described).collect())
        return {column.col_name: column.data_type for column in columns}

    def has_catalog(self) -> bool:
        return bool(self.engine.session.catalog.tableExists("mlstrat.experiments"))

    def rows(self) -> pl.DataFrame:
        if self.has_catalog():
            self._refresh("experiments")
        return super().rows()

    def size(self, table: str) -> tuple[int, int]:
        self._refresh(table)
        return super().size(table)

    def ibis_table(self, table: str) -> Any:
        self._refresh(table)
        return super().ibis_table(table)

    def create(self, record: Record, model: Scorer | None, wave: str) -> None:
        try:
            super().create(record, model, wave)
        except BaseException:
            if record.table not in self.rows()["assignments"]:
                self.engine.query(f"drop table if exists {self.qualified(record.table)}")
            raise

    def _refresh(self, table: str) -> None:
        """A session remembers a table's files, and another may have added some."""
        self.engine.session.catalog.refreshTable(self.qualified(table))

    def _create_catalog(self, row: str) -> None:
        self._create_schema()
        self._create_partitioned("experiments", row, "name_digest", "string")

    def _create_assignments(self, table: str, wave: str) -> None:
        self._create_partitioned(table, wave, "wave", "int")

    def _create_partitioned(self, table: str, like: str, key: str, key_type: str) -> None:
        types = {name: kind for name, kind in self.column_types(like).items() if name != key}
        columns = ", ".join(f"{self.engine.quote(name)} {kind}" for name, kind in types.items())
        self.engine.query(
            f"create table if not exists {self.qualified(table)} ({columns}, {key} {key_type}) "
            f"using parquet partitioned by ({key})"
        )

    def _add_wave(self, table: str, wave: str, number: int) -> None:
        rows = f"select {self._wave_columns(wave)} from {wave}"
        self._add_partition(table, f"wave = {number}", rows)

    def _add_row(self, record: Record, row: str) -> None:
        self._add_partition("experiments", _partition_of(record), f"select * from {row}")

    def _remove_row(self, record: Record) -> None:
        catalog = self.qualified("experiments")
        self.engine.query(f"alter table {catalog} drop partition ({_partition_of(record)})")

    def _add_partition(self, table: str, partition: str, rows: str) -> None:
        target = self.qualified(table)
        details = self.engine.query(f"describe table extended {target}")
        # The details follow the columns, one of which may be called Location too.
        location = details.filter(pl.col("col_name") == "Location")["data_type"][-1]
        path = f"{location}/{unique_name('part')}"
        folder = self.engine.literal(path)
        try:
            self.engine.query(f"insert overwrite directory {folder} using parquet {rows}")
        except BaseException:
            self._delete(path)
            raise
        try:
            self.engine.query(f"alter table {target} add partition ({partition}) location {folder}")
        except AnalysisException as error:
            if error.getCondition() != "PARTITIONS_ALREADY_EXIST":
                raise
            self._delete(path)
            raise InputError(
                "Another process wrote to this experiment at the same time, so this call stored "
                "nothing. Run it again."
            ) from None

    def _delete(self, folder: str) -> None:
        context = self.engine.session.sparkContext
        path = context._jvm.org.apache.hadoop.fs.Path(folder)
        path.getFileSystem(context._jsc.hadoopConfiguration()).delete(path, True)


def _partition_of(record: Record) -> str:
    """A catalog may fold the case of a partition's value, or cut it short."""
    return f"name_digest = '{hashlib.sha256(record.name.encode()).hexdigest()}'"
