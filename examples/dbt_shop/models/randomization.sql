{# For one look, at the planned end. #}
-- depends_on: {{ ref('findings') }}
{{ mlstrat.randomization_test(ref('results'), unit='user_id', metrics=['spend'], score='score', covariates=['spend_pre'], draws=1999) }}
