"""The models that a pretest with treated units gives: one for each potential outcome."""

import os
import struct
from dataclasses import dataclass
from typing import TypeAlias

from mlstrat_sql.errors import InputError
from mlstrat_sql.learning import storage
from mlstrat_sql.learning.model import Model
from mlstrat_sql.writing import write_whole

MAGIC = b"MLSARMS\0"
PREFIX = struct.Struct("<8s3Q")  # The magic, and the length of each saved model that follows.


@dataclass(frozen=True)
class ArmModels:
    """Made by `fit_arms`. `assign` takes it as `score`.

    `propensity` predicts who took the treatment, where units chose for themselves.
    """

    untreated: Model
    treated: Model
    propensity: Model | None = None

    @property
    def covariates(self) -> list[str]:
        """The columns that a cohort needs."""
        models = filter(None, (self.untreated, self.treated, self.propensity))
        return list(dict.fromkeys(name for model in models for name in model.covariates))

    def to_bytes(self) -> bytes:
        models = (self.untreated, self.treated, self.propensity)
        saved = [b"" if model is None else model.to_bytes() for model in models]
        return b"".join([PREFIX.pack(MAGIC, *map(len, saved)), *saved])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the models to one file, whole or not at all."""
        write_whole(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ArmModels":
        """Read saved models. Nothing in the file is run."""
        if not isinstance(models := load_scorer(path), ArmModels):
            raise InputError(f"{path} holds a single model. Read it with Model.load.")
        return models


Scorer: TypeAlias = Model | ArmModels


def blocking_for(blocking: str, match: object, scorer: object) -> str:
    """What `auto` means for the models of both arms. The design macro settles all other cases."""
    if blocking != "auto" or match or not isinstance(scorer, ArmModels):
        return blocking
    return "kmeans" if scorer.propensity is None else "propensity"


def load_scorer(path: str | os.PathLike[str]) -> Scorer:
    return scorer_from_bytes(storage.read_saved(path, MAGIC, storage.MAGIC), source=str(path))


def scorer_from_bytes(data: bytes, *, source: str) -> Scorer:
    """Whichever of the two was saved. Errors call the bytes by the name `source`."""
    if not (isinstance(data, bytes) and len(data) >= PREFIX.size and data.startswith(MAGIC)):
        return Model.from_bytes(data, source=source)
    _, first, second, third = PREFIX.unpack_from(data)
    body = data[PREFIX.size :]
    if first + second + third != len(body):
        raise InputError(f"{source} is damaged. Its length is wrong. Restore it or refit.")
    return ArmModels(
        Model.from_bytes(body[:first], source=source),
        Model.from_bytes(body[first : first + second], source=source),
        Model.from_bytes(body[first + second :], source=source) if third else None,
    )
