{# For one look, at the planned end. #}
-- depends_on: {{ ref('findings') }}
{{ mlstrat.analyze(ref('results'), unit='user_id', metrics=['spend'], score='score', covariates=['spend_pre']) }}
