"""Builds the subcommands from their flags, and turns failures into messages and exit codes."""

import inspect
import logging
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from mlstrat_cli.flags import FLAGS, READING, SECTIONS, TABLE_ARGUMENTS, Flag

if TYPE_CHECKING:
    from mlstrat_cli.job import Job

FAILED, REFUSED, CHECK_FAILED, INTERRUPTED = 1, 2, 3, 130
# A message about a file names a flag, then its Python argument.
_FOR_PYTHON = re.compile(r" \((read|write)_table's \w+=('[^']*'|\S+?)\)")
# Spark follows a message with the query's plan, or with the stack of the JVM.
_SPARK_TRACE = re.compile(r";\n|\n\s*(?:JVM stacktrace:|at \w+\.)")


class Subcommand(click.Command):
    def __init__(
        self, run: Callable[["Job"], None], positions: list[str], flags: dict[str, Flag]
    ) -> None:
        self._run, self.flags = run, flags
        description, _, examples = inspect.cleandoc(run.__doc__ or "").partition("\n\nExamples:\n")
        self.examples = examples
        parameters: list[click.Parameter] = [
            click.Argument([name.strip("[]")], required=not name.startswith("["))
            for name in positions
        ]
        parameters += [_option(name, flag) for name, flag in flags.items()]
        super().__init__(run.__name__.replace("_", "-"), params=parameters, help=description)
        self.short_help = description.split("\n")[0]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"{line[2:]}\n" for line in self.examples.split("\n")))
        for title, section in SECTIONS.items():
            if rows := [_help_row(n, flag) for n, flag in self.flags.items() if n in section]:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> None:
        given = {
            name: _read(name, self.flags.get(name), value)
            for name, value in ctx.params.items()
            if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT and name not in READING
        }
        readings = _readings(ctx.params, [given[n] for n in TABLE_ARGUMENTS if n in given])
        if "db" in self.flags and os.environ.get("MLSTRAT_DB"):
            given.setdefault("db", os.environ["MLSTRAT_DB"])
        supplied = {"unit"} if "experiment" in given else set()
        needed = [name for name, flag in self.flags.items() if flag.required]
        needed += ["db"] * bool({"experiment", "into"} & given.keys())
        if absent := [name for name in dict.fromkeys(needed) if name not in {*given, *supplied}]:
            raise click.UsageError(f"Give {' and '.join(map(spelled, absent))}.", ctx)

        from mlstrat_cli.job import Job
        from mlstrat_sql.interrupts import interruptible

        with interruptible(), Job(given, readings, writes_a_table="format" in self.flags) as job:
            self._run(job)


class Program(click.Group):
    def subcommand(
        self, positions: str, names: str, **changes: dict[str, Any]
    ) -> Callable[[Callable[["Job"], None]], None]:
        """`changes` hold what a flag has differently here. The docstring ends in examples."""
        flags = {name: replace(FLAGS[name], **changes.get(name, {})) for name in names.split()}
        return lambda run: self.add_command(Subcommand(run, positions.split(), flags))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order of the work.

    def invoke(self, ctx: click.Context) -> None:
        logging.disable(logging.ERROR)  # Spark logs each error that it raises, with its stack.
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
                super().invoke(ctx)
        except (click.exceptions.Exit, BrokenPipeError):
            raise
        except click.UsageError as error:
            path = (error.ctx or ctx).command_path
            message = error.format_message()
            advice = "Commas separate the items of a list. " * ("extra argument" in message)
            _say(f"{message}\n{advice}See {path} --help.")
            ctx.exit(REFUSED)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except Exception as error:
            message, code = _explained(error)
            _say(message)
            ctx.exit(code)
        finally:
            logging.disable(logging.NOTSET)


def spelled(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _option(name: str, flag: Flag) -> click.Option:
    spellings = [spelled(name), *filter(None, [flag.short]), *["--output"] * (name == "path")]
    if flag.read is bool:
        return click.Option([name, *spellings], is_flag=True)
    kind: Any = flag.read if flag.read in (int, float) else str
    # Every flag may repeat, so that `_read` can refuse a second value rather than drop the first.
    choices = click.Choice(flag.metavar.split("|")) if "|" in flag.metavar else None
    return click.Option([name, *spellings], type=choices or kind, multiple=True)


def _read(name: str, flag: Flag | None, given: Any) -> Any:
    if flag is None or flag.read is bool:
        return given
    if not flag.repeats and len(given) > 1:
        raise click.UsageError(f"{spelled(name)} takes one value, and is given {len(given)}.")
    try:
        return flag.read(given if flag.repeats else given[0])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=spelled(name)) from None


def _readings(flags: dict[str, Any], tables: list[str]) -> dict[str | None, dict[str, Any]]:
    """Each file's own options, from FILE=VALUE, and under None those for all."""
    readings: dict[str | None, dict[str, Any]] = {table: {} for table in (None, *tables)}
    for name, flag in READING.items():
        texts: dict[str | None, list[str]] = {}
        for text in flags.get(name, ()):
            table = next((table for table in tables if text.startswith(f"{table}=")), None)
            texts.setdefault(table, []).append(text[len(table) + 1 :] if table else text)
        for table, given in texts.items():
            readings[table][name] = _read(name, flag, given)
    return readings


def _help_row(name: str, flag: Flag) -> tuple[str, str]:
    remark = "" if flag.default is None else f" [default: {flag.default}]"
    names = ", ".join([*filter(None, [flag.short]), spelled(name)])
    return f"{names} {flag.metavar}", flag.help + (" [required]" if flag.required else remark)


def _explained(error: Exception) -> tuple[str, int]:
    import duckdb

    from mlstrat_sql import InputError

    server = sys.modules.get("psycopg")
    if isinstance(error, duckdb.OutOfMemoryException | ImportError) or (
        server and isinstance(error, server.OperationalError)
    ):
        return str(error), FAILED
    if isinstance(error, InputError | duckdb.Error) or (server and isinstance(error, server.Error)):
        return str(error), REFUSED
    spark, java = sys.modules.get("pyspark.errors"), sys.modules.get("py4j.protocol")
    if spark and java and isinstance(error, spark.PySparkException | java.Py4JError):
        is_refusal = isinstance(error, spark.AnalysisException | spark.IllegalArgumentException)
        return _SPARK_TRACE.split(str(error))[0].strip(), REFUSED if is_refusal else FAILED
    return "".join(traceback.format_exception(error)), FAILED


def _say(message: str) -> None:
    from mlstrat_sql.errors import without_passwords

    click.echo(without_passwords(_FOR_PYTHON.sub("", message)), err=True)
