"""The `mlstrat` command."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import duckdb
import polars as pl
import typer

from mlstrat_sql.demo import run_demo
from mlstrat_sql.errors import InputError
from mlstrat_sql.warehouse import connect

app = typer.Typer(
    help="Design and analyse experiments that are stratified on a learned score.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Database = Annotated[Path, typer.Argument(help="A DuckDB file.")]


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@app.command()
def demo(file: Database = Path("mlstrat_demo.duckdb")) -> None:
    """Run the whole job on a generated shop, in a new DuckDB file."""
    for paragraph in run_demo(file):
        print(paragraph, end="\n\n", flush=True)


@app.command()
def install(file: Database) -> None:
    """Save the SQL operations in a DuckDB file, so that any client can run them without Python."""
    with connect(file) as warehouse:
        warehouse.install()
    print(f"Installed the mlstrat_ macros in {file}.")


@app.command()
def sql(
    file: Database,
    query: Annotated[
        str | None, typer.Argument(help="A query or script. Without it, standard input is read.")
    ] = None,
    output: Annotated[Format, typer.Option("--format")] = Format.TABLE,
) -> None:
    """Run SQL with all the functions in place, mlstrat_fit and mlstrat_predict included."""
    with connect(file) as warehouse:
        result = warehouse.sql(sys.stdin.read() if query is None else query)
    if result.width:
        print(_formatted(result, output))


def _formatted(frame: pl.DataFrame, output: Format) -> str:
    if output is Format.CSV:
        return frame.write_csv().removesuffix("\n")
    if output is Format.JSON:
        return frame.write_json()
    with pl.Config(
        tbl_cols=-1,
        tbl_rows=100,
        tbl_width_chars=-1,
        fmt_str_lengths=1_000_000,
        tbl_hide_column_data_types=True,
    ):
        return str(frame)


def main() -> None:
    try:
        app()
    except (InputError, duckdb.Error) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
