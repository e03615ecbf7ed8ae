{# The readout to watch: its interval holds however often it is read, and whenever you stop. #}
-- depends_on: {{ ref('findings') }}
{{ mlstrat.analyze(ref('results'), unit='user_id', metrics=['spend'], score='score', covariates=['spend_pre'], anytime=true, planned_units=400) }}
