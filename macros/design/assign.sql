{# The cohort with its `score`, `block`, `arm` and `probability`: see docs/assign.md. #}
{% macro assign(cohort, unit=none, seed=none, score='score', arms=['control', 'treatment'], weights=none, block_size=none, n_blocks=none, within=[], cluster=none, bins=none, match=[], blocking='auto') %}
{% set design = mlstrat.design(unit, seed, score, arms, weights, block_size, n_blocks, within, cluster, bins, match, blocking, none) %}
{% set query = mlstrat.assigned(cohort, design) %}
{{ mlstrat.frozen_model(query, design) if execute is defined else query }}
{% endmacro %}

{% macro assigned(cohort, design) %}
{# Materialized, so that a view which changes between scans cannot lose rows in the join. #}
with cohort {{ mlstrat.as_materialized() }} (
    select * from {{ cohort }} as t
),
{{ mlstrat.design_steps(design, design.unit, false) }}
select
    t.*,
{{ mlstrat.added_columns(design, 'd', 'labels') }}
from cohort as t
join dealt as d on d.id = t.{{ mlstrat.quote(design.unit if design.cluster is none else design.cluster) }}
join labels on labels.slot = d.slot
where {{ mlstrat.passed('guard') }}
{% endmacro %}

{# For a frame, which keeps its own columns: the block and arm of each `row` number. #}
{% macro assign_rows(cohort, row, design) %}
with cohort {{ mlstrat.as_inlined() }} (
    select * from {{ cohort }} as t
),
{{ mlstrat.design_steps(design, row, false) }}
select {{ 'd.id' if design.cluster is none else 't.' ~ mlstrat.quote(row) }} as row_index, d.block, labels.arm_index
from dealt as d
join labels on labels.slot = d.slot
{% if design.cluster is not none %}
join cohort as t on t.{{ mlstrat.quote(design.cluster) }} = d.id
{% endif %}
{% endmacro %}

{# From `cohort` to `dealt` and `labels`. A unit's `id` there is its value in the column `handle`.
   A wave may be empty or too small for its strata, and skips the clusters in `dealt_before`. #}
{% macro design_steps(design, handle, is_wave) %}
{% if design.blocking != 'rank' and design.formed is none %}
    {% do mlstrat.refuse('The blocking ' ~ design.blocking ~ ' needs Python. Use mls.assign, the mlstrat command or a stored experiment. Plain SQL can stratify with within and bins.') %}
{% endif %}
{{ mlstrat.cohort_steps(design, handle, is_wave) }},
{{ mlstrat.block_steps(design, is_wave) }},
{{ mlstrat.randomize_steps(design) }}
{%- endmacro %}

{# The select list that follows the cohort's own columns, which are those of `t`. #}
{% macro added_columns(design, with_block, with_arm) %}
    {% if design.adds_score %}
    {{ mlstrat.double('null') if design.score is none else mlstrat.number('t.' ~ mlstrat.quote(design.score)) }} as score,
    {% endif %}
    {{ with_block }}.block,
    {{ with_arm }}.arm,
    {{ with_arm }}.probability
    {% if design.adds_cluster %}
    , t.{{ mlstrat.quote(design.cluster) }} as {{ mlstrat.quote('cluster') }}
    {% endif %}
{%- endmacro %}
