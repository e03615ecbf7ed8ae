{# The cohort with its `score`, `block`, `arm` and `probability`: see docs/assign.md. #}
{% macro assign(cohort, unit=none, seed=none, score='score', arms=['control', 'treatment'], weights=none, block_size=none, n_blocks=none, within=[], cluster=none) %}
{% set design = mlstrat.design(unit, seed, score, arms, weights, block_size, n_blocks, within, cluster) %}
with cohort {{ mlstrat.as_materialized() }} (
    select * from {{ cohort }} as t
),
{{ mlstrat.assignment_query(design, 't.*') }}
{% endmacro %}

{# For a frame, which keeps its other columns: its `row` numbers with the added columns. #}
{% macro assign_rows(cohort, row, unit, seed, score, arms, weights, block_size, n_blocks, within, cluster) %}
{% set design = mlstrat.design(unit, seed, score, arms, weights, block_size, n_blocks, within, cluster) %}
with cohort {{ mlstrat.as_inlined() }} (
    select * from {{ cohort }} as t
),
{{ mlstrat.assignment_query(design, 't.' ~ row) }}
{% endmacro %}

{% macro assignment_query(design, kept) %}
{{ mlstrat.cohort_steps(design) }},
{{ mlstrat.block_steps(design) }},
{{ mlstrat.randomize_steps(design) }}
select
    {{ kept }},
    {% if design.score is none %}
    {{ mlstrat.double('null') }} as score,
    {% elif design.score | lower != 'score' %}
    {{ mlstrat.number('t.' ~ mlstrat.quote(design.score)) }} as score,
    {% endif %}
    a.block,
    a.arm,
    a.probability
    {% if design.cluster is not none and design.cluster | lower != 'cluster' %}
    , t.{{ mlstrat.quote(design.cluster) }} as {{ mlstrat.quote('cluster') }}
    {% endif %}
from cohort as t
join assigned as a on a.id = t.{{ mlstrat.quote(design.unit if design.cluster is none else design.cluster) }}
{% endmacro %}
