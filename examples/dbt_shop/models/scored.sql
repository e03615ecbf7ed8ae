{% if target.type == 'duckdb' %}
{{ mlstrat.predict(ref('cohort'), ref('spend_model')) }}
{% else %}
{# The same model as plain SQL, written by make_score_macro.py. #}
select c.*, {{ spend_score('c') }} as score from {{ ref('cohort') }} as c
{% endif %}
