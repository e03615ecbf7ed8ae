"""DuckDB screens close integer ids by bits, and others by grouping. Both must find every repeat."""

import polars as pl
import pytest

import mlstrat_sql as mls

IDS = {
    "about zero": pl.int_range(-100, 100, eager=True),
    "bytes": pl.int_range(200, eager=True).cast(pl.UInt8),
    "largest": pl.Series([2**63 - 1 - i for i in range(200)]),
    "smallest": pl.Series([i - 2**63 for i in range(200)]),
    "unsigned": pl.Series([2**64 - 1 - i for i in range(200)], dtype=pl.UInt64),
    "far apart": pl.Series([(i - 100) * 2**56 for i in range(200)]),
    "digits as text": pl.Series([str(i // 2).zfill(3 + i % 2) for i in range(200)]),
}


@pytest.mark.parametrize("kind", IDS)
def test_repeats_are_counted_and_neighbours_are_not(kind):
    cohort = pl.DataFrame({"id": IDS[kind]})
    assert mls.assign(cohort, unit="id", score=None, seed=1).height == 200
    with pytest.raises(mls.InputError, match="id repeats in 5 of 205 rows"):
        mls.assign(pl.concat([cohort, cohort[[0, 63, 63, 64, 199]]]), unit="id", score=None, seed=1)
