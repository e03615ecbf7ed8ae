"""After `dbt build` on DuckDB: writes its fitted model as a macro, for engines without Python."""

from pathlib import Path

import mlstrat_sql as mls

PROJECT = Path(__file__).parent

with mls.connect(PROJECT / "shop.duckdb") as warehouse:
    model = warehouse.load_model("checkout.spend_model")
(PROJECT / "macros" / "spend_score.sql").write_text(model.to_dbt("spend_score"))
