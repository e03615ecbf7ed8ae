"""Text and time covariates for the methods that run wholly in SQL, which takes only numbers."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import polars as pl

from mlstrat_sql.adjustment.features import MOST_IN_SQL, Encoding, Feature, encode, is_text, is_time
from mlstrat_sql.errors import InputError
from mlstrat_sql.tables import Source, WarehouseSource, with_roles

# Of a source, the columns to read and the arguments of a macro.
Operation = Callable[[Source, Sequence[str], Mapping[str, Any]], pl.DataFrame]

_STAND_IN = re.compile(r"mlstrat_covariate_(\d+)")


def with_numeric_covariates(
    operation: Operation, source: Source, columns: Sequence[str], arguments: Mapping[str, Any]
) -> pl.DataFrame:
    """The operation's result, with a text as its values' indicators and a time as seconds."""
    source, given = with_roles(source, arguments), arguments["covariates"]
    lists = given if isinstance(given, Mapping) else {None: given}
    covariates = [name for names in lists.values() for name in names]
    types = source.schema(covariates).items() if covariates else ()
    schema = pl.Schema({name: dtype for name, dtype in types if is_text(dtype) or is_time(dtype)})
    if not schema:
        return operation(source, columns, arguments)

    with ExitStack() as stack:
        columns = list(dict.fromkeys(columns))
        if isinstance(source, WarehouseSource):
            engine, rows = source.engine, source.relation
        else:
            engine, rows = stack.enter_context(source.staged(columns))
        encoding = encode(engine, rows, schema)
        stand_ins: list[Feature] = []
        expanded, notes = {}, {}
        for metric, names in lists.items():
            features = _features(encoding, names)
            notes[metric] = encoding.pooling_note(names, features)
            expanded[metric] = [name for name in names if name not in schema]
            for feature in features:
                if feature not in stand_ins:
                    stand_ins.append(feature)
                expanded[metric].append(f"mlstrat_covariate_{stand_ins.index(feature)}")
        items = [f"t.{engine.quote(name)}" for name in columns]
        items += [f"{each.sql} as mlstrat_covariate_{i}" for i, each in enumerate(stand_ins)]
        widened = WarehouseSource(engine, f"(select {', '.join(items)} from {rows} as t)", columns)
        numeric = expanded if isinstance(given, Mapping) else expanded[None]
        try:
            result = operation(widened, columns, {**arguments, "covariates": numeric})
        except InputError as error:
            message = _STAND_IN.sub(lambda match: stand_ins[int(match[1])].covariate, str(error))
            raise InputError(message) from None

    if "notes" not in result.columns:
        return result

    def completed(metric: str, note: str) -> str:
        named = _STAND_IN.sub(lambda match: stand_ins[int(match[1])].label, note)
        return f"{named} {notes.get(metric) or notes.get(None, '')}".strip()

    return result.with_columns(notes=pl.Series(map(completed, result["metric"], result["notes"])))


def _features(encoding: Encoding, names: Sequence[str]) -> list[Feature]:
    """As many as SQL has room for. A covariate without any gets a constant, which SQL will note."""
    encoded = [name for name in names if name in encoding.features]
    texts = sum(
        bool(encoding.features[name]) for name in encoded if name in encoding.distinct_texts
    )
    # Where every value has an indicator, the last follows from the others.
    most = {name: encoding.distinct_texts.get(name, 2) - 1 for name in encoded}
    independent = Encoding({name: encoding.features[name][: most[name]] for name in encoded})
    constants = [Feature(name, "0", 0, 0) for name in encoded if not encoding.features[name]]
    return independent.commonest(encoded, MOST_IN_SQL - len(names) + texts) + constants
