{# `input`: the user's columns under the query's own names. #}
{% macro input_steps(data, study) %}
{% set readouts = study.readouts %}
source {{ mlstrat.as_inlined() }} (
    select * from {{ data }} as t
),
renamed as (
    select
        {% for input in study.inputs + mlstrat.prediction_inputs(study.learned) %}
        t.{{ mlstrat.quote(input.name) }} as {{ input.column }},
        {% endfor %}
        {% for name in study.covariates %}
        t.{{ mlstrat.quote(name) }} as x{{ loop.index }},
        {% endfor %}
        {% for name in readouts.by %}
        {{ mlstrat.label('t.' ~ mlstrat.quote(name)) }} as segment_{{ loop.index }},
        {% endfor %}
        {% for column, name in [['x0', study.score], ['exposed', readouts.exposed], ['received', readouts.received], ['cluster_id', study.cluster]] %}
        {% if name is not none %}
        t.{{ mlstrat.quote(name) }} as {{ column }},
        {% endif %}
        {% endfor %}
        {% if readouts.quantiles > 0 %}
        t.{{ mlstrat.quote(readouts.ranked_on) }} as ranked_on,
        {% endif %}
        {% if mlstrat.has_latecomers(study) %}
        {{ 't.mlstrat_enrolled_in' if study.learned is none else 'case when t.mlstrat_is_founder then 0 else 1 end' }} as wave,
        {% endif %}
        {{ '1' if study.block is none else 't.' ~ mlstrat.quote(study.block) }} as block,
        {{ mlstrat.label('t.' ~ mlstrat.quote(study.arm)) }} as arm,
        t.{{ mlstrat.quote(study.unit) }} as unit
    from {{ mlstrat.with_enrolment('source', study.wave_role) if mlstrat.has_latecomers(study) and study.learned is none else 'source' }} as t
),
input {{ mlstrat.as_materialized() }} (
    select * from {{ 'renamed' if study.block is none else mlstrat.gathered('renamed', 'block') }}
)
{%- endmacro %}

{# From `input` to `members`: the same rows as doubles without NULLs. o<metric> is 1 where the
   metric was observed. A NULL covariate takes the pooled mean, which standardising makes zero. #}
{% macro member_steps(study) %}
{% set readouts = study.readouts %}
{% if study.sources | length > 0 %}
predictor_scales {{ mlstrat.as_materialized() }} (
    select
        {% for column in study.sources %}
        avg({{ column }}) as {{ column }}_mean,
        max({{ column }}) - min({{ column }}) as {{ column }}_range,
        nullif(stddev_pop({{ column }}), 0) as {{ column }}_sd{{ '' if loop.last else ',' }}
        {% endfor %}
    from (
        select
            {% for column in study.sources %}
            {{ mlstrat.number(column) }} as {{ column }}{{ '' if loop.last else ',' }}
            {% endfor %}
        from input
        where {{ mlstrat.passed('guard') }}
        {{ mlstrat.computed_once() }}
    ) as numbers
),
{% endif %}
{% if study.cap is not none %}
{{ mlstrat.cap_step(study) }},
{% endif %}
{{ 'unranked' if readouts.quantiles > 0 else 'members' }} {{ mlstrat.as_materialized() if readouts.quantiles > 0 else mlstrat.as_converted() }} (
    select
        {% for input in study.inputs %}
        {{ mlstrat.filled(input.column) if study.cap is none else mlstrat.capped(study, input) }} as {{ input.column }},
        {% endfor %}
        {% if study.missing == 'attrition' %}
        {% for outcome in study.outcomes %}
        case when {{ outcome }} is null{{ ' or w' ~ loop.index ~ ' is null' if loop.index in study.ratios else '' }} then 0 else 1 end as o{{ loop.index }},
        {% endfor %}
        {% endif %}
        {% for column in study.sources %}
        {{ mlstrat.of_founders(study, 'coalesce((' ~ mlstrat.number(column) ~ ' - ' ~ column ~ '_mean) / ' ~ column ~ '_sd, 0)') }} as {{ column }},
        {% endfor %}
        {% for input in mlstrat.prediction_inputs(study.learned) %}
        {{ mlstrat.of_founders(study, mlstrat.double(input.column)) }} as {{ input.column }},
        {% endfor %}
        {% for name in readouts.by %}
        segment_{{ loop.index }},
        {% endfor %}
        {% for column, name in [['exposed', readouts.exposed], ['received', readouts.received]] %}
        {% if name is not none %}
        {{ mlstrat.filled(column) }} as {{ column }},
        {% endif %}
        {% endfor %}
        {% if readouts.quantiles > 0 %}
        {{ mlstrat.of_founders(study, mlstrat.number('ranked_on')) }} as ranked_on,
        {% endif %}
        block, arm, {{ 'unit' if study.cluster is none else 'cluster_id' }} as id
    {% if mlstrat.has_latecomers(study) %}
    from (select *, wave = min(wave) over (partition by cluster_id) as is_founder from input) as dated
    {% else %}
    from input
    {% endif %}
    {% if study.sources | length > 0 %}
    cross join predictor_scales
    {% endif %}
    {% if study.cap is not none %}
    cross join caps
    {% endif %}
)
{%- if readouts.quantiles > 0 %},
{{ mlstrat.score_quantile_steps(readouts) }}
{%- endif %}
{%- endmacro %}

{# Someone who joined a cluster in a later wave was measured after its treatment began, so they
   take the mean score and covariates of the members of its first wave. #}
{% macro has_latecomers(study) %}
    {{ return(study.cluster is not none and (study.sources | length > 0 or study.readouts.quantiles > 0 or study.learned is not none)) }}
{% endmacro %}

{% macro of_founders(study, value) -%}
{{ 'case when is_founder then ' ~ value ~ ' else avg(case when is_founder then ' ~ value ~ ' end) over (partition by cluster_id) end' if mlstrat.has_latecomers(study) else value }}
{%- endmacro %}

{% macro filled(column) %}coalesce({{ mlstrat.number(column) }}, 0){% endmacro %}
