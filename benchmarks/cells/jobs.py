"""What is timed: an operation, its tables and its arguments, the same on every surface."""

from typing import NamedTuple

LEARNED = ("lasso", "lasso_ols", "cross_estimation", "mlrate")


class Job(NamedTuple):
    operation: str
    tables: tuple[str, ...]
    arguments: dict
    needs: str | None = None  # The job whose model or experiment this one uses.

    @property
    def is_learned(self):
        return self.arguments.get("method") in LEARNED

    @property
    def is_repeatable(self):
        return self.operation not in ("design", "enroll")


def jobs(data):
    shape, unit = data.shape, {"unit": "id"}
    blocks = {"block_size": shape.block_size} if shape.block_size else {"n_blocks": 1}
    arms = {"weights": list(shape.weights)} if shape.weights != (1, 1) else {}
    design = unit | blocks | arms | {"seed": "matrix"}
    ranked = design | {"score": "baseline"}
    pretest = unit | {"outcome": "y0", "covariates": data.covariates}
    study = unit | {"metrics": data.metrics}
    adjusted = study | {"score": "score", "covariates": data.covariates}
    windows = {"time": "t", "values": data.metrics, "as_of": "2026-03-01"}
    windows |= {"lookback": 59, "horizon": 28, "through": "2026-04-01"}
    cohort, results = ("cohort",), ("results",)
    return {
        "unit_table": Job("unit_table", ("cohort", "events"), unit | windows),
        "fit": Job("fit", results, pretest),
        "predict": Job("predict", cohort, {}, needs="fit"),
        "assign": Job("assign", cohort, ranked),
        "assign within": Job("assign", cohort, ranked | {"within": ["region"]}),
        "assign clusters": Job("assign", cohort, ranked | {"cluster": "household"}),
        "score and assign": Job("assign", cohort, design, needs="fit"),
        "check": Job("check", results, adjusted | arms),
        "analyze": Job("analyze", results, study),
        "cuped": Job("analyze", results, adjusted),
        **{name: Job("analyze", results, adjusted | {"method": name}) for name in LEARNED},
        "randomization_test": Job("randomization_test", results, study | {"draws": 999}),
        "report": Job("report", results, adjusted | arms),
        "power": Job("power", results, pretest | blocks | arms | {"n": 10_000}),
        "compare_designs": Job("compare_designs", results, pretest | {"splits": 3}),
        "design": Job("design", ("founders",), ranked),
        "enroll": Job("enroll", cohort, {}, needs="design"),
        "stored analyze": Job("stored analyze", results, {"metrics": data.metrics}, needs="enroll"),
    }
