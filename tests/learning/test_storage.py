import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from properties.model_damage import Parts

import mlstrat_sql as mls

FROZEN = Path(__file__).parents[2] / "fixtures" / "model_format_1.model"
ROWS = FROZEN.with_suffix(".parquet")
LATEST = FROZEN.with_stem("model_format_2")


@pytest.mark.parametrize(("version", "path"), [(1, FROZEN), (2, LATEST)])
def test_each_format_still_gives_its_scores_and_is_saved_as_it_was(version, path):
    rows, model = pl.read_parquet(path.with_suffix(".parquet")), mls.Model.load(path)
    assert model.predict(rows).equals(rows["score"])
    assert (model.format_version, model.to_bytes()) == (version, path.read_bytes())


def test_a_saved_model_is_the_same_model(model, customers, tmp_path):
    model.save(tmp_path / "spend.model")
    loaded = mls.Model.load(str(tmp_path / "spend.model"))
    assert loaded.predict(customers).equals(model.predict(customers))
    assert loaded.importances.equals(model.importances)
    assert (loaded.r2, loaded.covariates) == (model.r2, model.covariates)
    assert repr(loaded) == f"Model(RandomForestRegressor, 10 covariates, r2={model.r2:.3f})"


def test_a_save_that_fails_leaves_the_old_file(tmp_path):
    path = tmp_path / "spend.model"
    path.write_bytes(b"old")
    script = f"""if True:
        import resource, mlstrat_sql as mls
        model = mls.Model.load({str(FROZEN)!r})
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        model.save({str(path)!r})
    """
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Cannot write" in failed.stderr
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_numba_waits_for_scoring_and_scikit_learn_is_not_needed():
    script = f"""if True:
        import sys, mlstrat_sql.operations.fit
        from mlstrat_sql.learning.model import Model
        model = Model.load({str(FROZEN)!r})
        print("numba" in sys.modules)
        model.predict({str(ROWS)!r})
        print("sklearn" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False"] * 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a saved model"),
        (lambda data: pickle.dumps([data]), "not a saved model"),
        (lambda data: data[:-40], "checksum"),
        (lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:], "checksum"),
        (lambda data: data[:8] + b"\3" + data[9:], "format 3.*Upgrade"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    (tmp_path / "spend.model").write_bytes(damage(FROZEN.read_bytes()))
    with pytest.raises(mls.InputError, match=rf"spend\.model.*{message}"):
        mls.Model.load(tmp_path / "spend.model")


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(mls.InputError, match="No such file"):
        mls.Model.load(tmp_path / "spend.model")


def swap_root_and_leaf(header, arrays):
    feature, last = arrays["feature"], arrays["sizes"][0] - 1
    feature[[0, last]] = feature[[last, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h, a: a["feature"].put(0, len(a["slopes"])), "feature that the model does not"),
        (lambda h, a: a["feature"].put(0, -2), "feature that the model does not"),
        (lambda h, a: a["feature"].put(-1, 0), "do not form trees"),
        (swap_root_and_leaf, "do not form trees"),
        (lambda h, a: a["sizes"].put([0, 1], [0, a["sizes"][:2].sum()]), "differ in length"),
        (lambda h, a: a["value"].put(0, np.nan), "not a number"),
        (lambda h, a: a["value"].put(-1, np.inf), "not a number"),
        (lambda h, a: (a["value"].put(-1, 1e300), a["weights"].put(-1, 1e300)), "not a number"),
        (lambda h, a: a["slopes"].put(0, np.nan), "not finite"),
        (lambda h, a: a["source"].put(0, len(a["slopes"])), "feature that the model does not"),
        (lambda h, a: a["first"].put(0, -1), "feature that the model does not"),
        (lambda h, a: a["second"].put(0, len(a["source"])), "feature that the model does not"),
        (lambda h, a: a["coefficient"].put(0, np.inf), "not finite"),
        (lambda h, a: a["lower"].put(0, 1e300), "bounds out of order"),
        (lambda h, a: h.update(notes=[1]), "header"),
        (lambda h, a: h["lengths"].update(value=10**15), "impossible length"),
        (lambda h, a: h["lengths"].update(value=-1), "impossible length"),
        (lambda h, a: h["covariates"].pop(0), "do not match"),
        (lambda h, a: h["covariates"][0].update(kind="code"), "covariate is not valid"),
        (lambda h, a: h["covariates"][0].update(name="\ud800"), "header"),
        (lambda h, a: h["covariates"][1].update(importance=None), "header"),
        (lambda h, a: h.update(r2="high"), "header"),
        (lambda h, a: h.pop("intercept"), "header"),
    ],
)
def test_arrays_that_make_no_sense_are_refused(change, message):
    parts = Parts(2)
    change(parts.header, parts.arrays)
    with pytest.raises(mls.InputError, match=f"damaged.*{message}"):
        mls.Model.from_bytes(parts.to_bytes())
