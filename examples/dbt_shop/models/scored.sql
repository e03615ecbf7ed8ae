{% if target.type == 'duckdb' %}
{{ mlstrat.predict(ref('cohort'), ref('spend_model')) }}
{% else %}
select *, spend_pre as score from {{ ref('cohort') }}
{% endif %}
