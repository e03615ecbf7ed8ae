"""Saved models, taken apart by their documented layout, changed, and sealed with a new checksum."""

import json
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import polars as pl
from properties.cases import pick

FIXTURES = Path(__file__).parents[2] / "fixtures"
DTYPES = dict.fromkeys(["sizes", "feature", "source", "first", "second"], "<i4")
DTYPES["missing_left"] = "u1"

FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e308, -1e308, 1e200]
INTEGERS = [-(2**31), -2, -1, 0, 1, 2, 3, 255, 2**15, 2**24, 2**31 - 1]
TEXTS = ["", "\0", "\ud800", "'; drop table rows; --", '"', "<script>", "{{ 1 }}", "^.*$", "text"]
VALUES = [*FLOATS, *INTEGERS, *TEXTS, 10**30, None, True, [], [[]], [None, None], {}, {"a": 1}]


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


def with_header(text, payload=b"", version=2):
    return sealed(b"MLSTRAT\0" + struct.pack("<II", version, len(text)) + text + payload)


class Parts:
    def __init__(self, version):
        data = (FIXTURES / f"model_format_{version}.model").read_bytes()
        offset = 16 + struct.unpack_from("<I", data, 12)[0]
        self.version, self.header, self.arrays = version, json.loads(data[16:offset]), {}
        for name, length in self.header["lengths"].items():
            self.arrays[name] = np.frombuffer(data, DTYPES.get(name, "<f8"), length, offset).copy()
            offset += self.arrays[name].nbytes

    def replace(self, **arrays):
        """Other arrays, with their true lengths."""
        for name, values in arrays.items():
            self.arrays[name] = np.array(values, DTYPES.get(name, "<f8"))
            self.header["lengths"][name] = len(values)

    def rows(self):
        return pl.read_parquet(FIXTURES / f"model_format_{self.version}.parquet").drop("score")

    def to_bytes(self):
        payload = b"".join(array.tobytes() for array in self.arrays.values())
        return with_header(json.dumps(self.header).encode(), payload, self.version)


def _extreme_number(parts, random):
    array = pick(random, list(parts.arrays.values()))
    value = np.array(pick(random, FLOATS if array.dtype.kind == "f" else INTEGERS))
    array[random.rand(len(array)) < pick(random, [0.02, 0.3, 1])] = value.astype(array.dtype)


def _reordered(parts, random):
    """Swapping a split with a leaf makes a node its own ancestor, or an orphan."""
    array = parts.arrays[pick(random, ["feature", "feature", "sizes", "value"])]
    places = random.randint(len(array), size=2) if len(array) else []
    array[places] = array[places[::-1]]


def _resized(parts, random):
    name = pick(random, list(parts.arrays))
    length = len(parts.arrays[name])
    parts.replace(
        **{name: np.resize(parts.arrays[name], pick(random, [0, length + 1, length * 2]))}
    )


def _retyped(parts, random):
    name = pick(random, list(parts.arrays))
    with np.errstate(all="ignore"):
        parts.arrays[name] = parts.arrays[name].astype(pick(random, [">f8", ">i4", "<f4", "<i8"]))


def _other_trees(parts, random):
    """Sound trees of any shape, from a lone leaf to a chain, with tied and infinite thresholds."""
    width, features = max(len(parts.arrays["slopes"]), 1), []
    for _ in range(random.randint(4)):
        nodes, unread, splits = [], 1, pick(random, [0, 1, 9, 70])
        while unread:
            is_split = splits > 0 and (unread == 1 or random.rand() < 0.3)
            nodes.append(random.randint(width) if is_split else -1)
            unread, splits = unread + 2 * is_split - 1, splits - is_split
        features.append(nodes)
    feature = np.array([node for nodes in features for node in nodes], int)
    thresholds = random.choice([-np.inf, -1, 0, 0.5, 1, np.inf], len(feature))
    parts.replace(
        sizes=[len(nodes) for nodes in features],
        weights=np.ones(len(features)),
        feature=feature,
        value=np.where(feature < 0, random.normal(size=len(feature)), thresholds),
        missing_left=random.choice([0, 1, 255], len(feature)),
    )


def _no_features(parts, random):
    parts.replace(**dict.fromkeys(parts.arrays, ()))
    parts.replace(sizes=[1], weights=[1e9], feature=[-1], missing_left=[0])
    parts.replace(value=[pick(random, FLOATS)])
    for covariate in parts.header["covariates"]:
        covariate.update(kind=pick(random, ["empty", "text"]), levels=[])


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def _header_value(parts, random):
    node, key = pick(random, list(_places(parts.header)))
    alike = [value for value in VALUES if type(value) is type(node[key])]
    if random.rand() < 0.1:
        del node[key]
    else:
        node[key] = pick(random, alike if random.rand() < 0.6 else VALUES)


def damaged(seed):
    """The format of a frozen model, and its bytes after some changes."""
    random = np.random.RandomState(seed)
    parts = Parts(version := random.randint(1, 3))
    for covariate in parts.header["covariates"]:  # SQL takes neither kind.
        covariate["kind"] = re.sub("^(duration|time)$", "number", covariate["kind"])
    changes = [_extreme_number] * 4 + [_other_trees] * 2
    for _ in range(random.randint(3)):
        pick(random, [*changes, _reordered, _resized, _retyped, _no_features])(parts, random)
    if random.rand() < 0.4:
        _header_value(parts, random)
    body = bytearray(parts.to_bytes()[:-4])
    if random.rand() < 0.15:
        place = random.randint(pick(random, [16, len(body)]))
        body[place : place + random.randint(3)] = random.bytes(random.randint(3))
    return version, sealed(body)
