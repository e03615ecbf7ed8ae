"""Random numbers that do not depend on how the work is cut up."""

import numpy as np

from mlstrat_sql.kernels.runtime import compiled

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@compiled
def random_bits(stream: np.uint64, position: int) -> np.uint64:
    """SplitMix64: any position of a stream, without the ones before it."""
    bits = stream + _GOLDEN * np.uint64(position + 1)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def random_below(stream: np.uint64, position: int, count: int) -> int:
    return int(np.int64(random_bits(stream, position) >> np.uint64(11)) * 2.0**-53 * count)
