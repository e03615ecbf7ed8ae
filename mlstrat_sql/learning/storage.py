"""A model as bytes. docs/models.md describes the format, which every later release must read."""

import json
import os
import re
import struct
import zlib
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import KINDS, Covariate
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.terms import Factors, Terms
from mlstrat_sql.learning.trees import Trees

FORMAT_VERSION = 2  # The latest. A model is saved in the earliest that holds it.
MAGIC = b"MLSTRAT\0"
PREFIX = struct.Struct("<8sII")  # The magic, the format version and the length of the header.
CHECKSUM = struct.Struct("<I")
# Parsed, a header's brackets take thirty times their room. The widest model has 400,000 parts.
MAX_HEADER_PARTS = 2_000_000
_HEADER_PART = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{,]', re.DOTALL)

LINEAR_ARRAYS = {"slopes": "<f8", "fallbacks": "<f8"}
TREE_ARRAYS = {
    "sizes": "<i4",
    "weights": "<f8",
    "feature": "<i4",
    "value": "<f8",
    "missing_left": "u1",
}
FACTOR_ARRAYS = {"source": "<i4", "lower": "<f8", "upper": "<f8", "centre": "<f8", "filler": "<f8"}
TERM_ARRAYS = {"first": "<i4", "second": "<i4", "coefficient": "<f8"}
ARRAYS_OF_FORMAT = {
    1: LINEAR_ARRAYS | TREE_ARRAYS,
    2: LINEAR_ARRAYS | TREE_ARRAYS | FACTOR_ARRAYS | TERM_ARRAYS,
}


class Contents(NamedTuple):
    """Everything that a model consists of."""

    learner: str
    covariates: tuple[Covariate, ...]
    predictor: Predictor
    r2: float | None
    importances: tuple[float | None, ...]
    notes: tuple[str, ...] = ()

    @property
    def format_version(self) -> int:
        return 2 if len(self.predictor.terms) or self.notes else 1

    @classmethod
    def of(
        cls,
        learner: str,
        covariates: tuple[Covariate, ...],
        predictor: Predictor,
        gains: Floats | None,
        r2: float | None,
    ) -> "Contents":
        """Turns the gains of features into the shares of the covariates that they came from."""
        if gains is None:
            return cls(learner, covariates, predictor, r2, (None,) * len(covariates))
        owners = np.arange(len(covariates)).repeat([covariate.width for covariate in covariates])
        shares = np.bincount(owners, gains, len(covariates)) / (gains.sum() or 1)
        return cls(learner, covariates, predictor, r2, tuple(shares.tolist()))


def serialize(contents: Contents) -> bytes:
    predictor, version = contents.predictor, contents.format_version
    parts = predictor, predictor.trees, predictor.terms, predictor.terms.factors
    held = {name: array for part in parts for name, array in vars(part).items()}
    arrays = {name: held[name].astype(dtype) for name, dtype in ARRAYS_OF_FORMAT[version].items()}
    header: dict[str, Any] = {
        "learner": contents.learner,
        "r2": contents.r2,
        "intercept": float(predictor.intercept),
        "covariates": [
            {"name": one.name, "kind": one.kind, "levels": one.levels, "importance": importance}
            for one, importance in zip(contents.covariates, contents.importances, strict=True)
        ],
        "lengths": {name: len(array) for name, array in arrays.items()},
    }
    if version > 1:
        header["notes"] = contents.notes
    text = json.dumps(header, allow_nan=False).encode()
    body = b"".join([PREFIX.pack(MAGIC, version, len(text)), text, *arrays.values()])
    return body + CHECKSUM.pack(zlib.crc32(body))


def read_saved(path: str | os.PathLike[str], *magics: bytes) -> bytes:
    """A file that starts with none of these is no model, and may be huge, so the rest is left."""
    try:
        with Path(path).expanduser().open("rb") as file:
            start = file.read(len(MAGIC))
            return start + file.read() if start in magics else start
    except OSError as error:
        raise InputError(f"Cannot read a model from {path}: {error.strerror}.") from error


def deserialize(data: bytes, source: str) -> Contents:
    """`source` names the bytes in messages. From a table that was edited, they may be anything."""
    is_bytes = isinstance(data, bytes | bytearray)
    if not (is_bytes and len(data) >= PREFIX.size + CHECKSUM.size and data.startswith(MAGIC)):
        raise InputError(f"{source} is not a saved model. Write one with Model.save.")
    _, version, header_length = PREFIX.unpack_from(data)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source} is in model format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade mlstrat-sql."
        )
    body = memoryview(data)[: -CHECKSUM.size]
    try:
        if CHECKSUM.unpack_from(data, len(body)) != (zlib.crc32(body),):
            raise InputError("Its checksum does not match.")
        header_end = PREFIX.size + header_length
        return _read(version, _parsed(data[PREFIX.size : header_end]), body[header_end:])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        cause = error if isinstance(error, InputError) else "Its header is not valid."
        raise InputError(f"{source} is damaged. {cause} Restore it or refit.") from error


def _parsed(header: bytes) -> Any:
    if any(islice(_HEADER_PART.finditer(header), MAX_HEADER_PARTS, None)):
        raise InputError("Its header is larger than any model's.")
    return json.loads(header.decode())


def _read(version: int, header: dict[str, Any], payload: memoryview) -> Contents:
    arrays: dict[str, Any] = {}
    offset = 0
    for name, dtype in ARRAYS_OF_FORMAT[version].items():
        length = _typed(header["lengths"][name], int)
        if not 0 <= length <= len(payload):
            raise InputError("An array has an impossible length.")
        arrays[name] = np.frombuffer(payload, dtype, length, offset).copy()
        offset += arrays[name].nbytes
    terms, notes = Terms.join(), []
    if version > 1:
        factors = Factors(**{name: arrays[name] for name in FACTOR_ARRAYS})
        terms = Terms(factors, **{name: arrays[name] for name in TERM_ARRAYS})
        notes = _typed(header["notes"], list)
    predictor = Predictor(
        terms=terms,
        intercept=_typed(header["intercept"], float),
        trees=Trees(**{name: arrays[name] for name in TREE_ARRAYS}),
        **{name: arrays[name] for name in LINEAR_ARRAYS},
    )
    entries = _typed(header["covariates"], list)
    covariates = tuple(_read_covariate(entry) for entry in entries)
    if (
        offset != len(payload)
        or len(covariates) != len({covariate.name for covariate in covariates})
        or not 0 < sum(covariate.width for covariate in covariates) == predictor.width
    ):
        raise InputError("Its covariates do not match its arrays.")
    share = type(None) if entries[0]["importance"] is None else float  # Of all, or of none.
    return Contents(
        learner=_typed(header["learner"], str),
        covariates=covariates,
        predictor=predictor,
        r2=_typed(header["r2"], float | None),
        importances=tuple(_typed(entry["importance"], share) for entry in entries),
        notes=tuple(_typed(note, str) for note in notes),
    )


def _read_covariate(entry: dict[str, Any]) -> Covariate:
    levels = tuple(_typed(level, str | None) for level in _typed(entry["levels"], list))
    if entry["kind"] not in KINDS or len(set(levels)) < len(levels) or None in levels[:-1]:
        raise InputError("A covariate is not valid.")
    return Covariate(_typed(entry["name"], str), entry["kind"], levels)


def _typed(value: Any, expected: Any) -> Any:
    if not isinstance(value, expected):
        raise TypeError(f"Expected {expected}, not {type(value)}.")
    # Raises for NaN and for broken Unicode, which Python's JSON reader lets through.
    if isinstance(value, str | float):
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    return value
