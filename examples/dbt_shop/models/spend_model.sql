{{ config(enabled=target.type == 'duckdb') }}

{{ mlstrat.fit(ref('pretest'), unit='user_id', outcome='spend', covariates=['plan', 'events_pre', 'spend_pre', 'spend_30d_pre', 'recency_pre'], learner='ridge') }}
