{# `caps`: one for each column, over all the arms. A ratio's come from the units that have a
   denominator. One that does not exceed the median, as of a rare conversion, would erase the metric
   and not its outliers, so it is infinite instead. #}
{% macro cap_step(study) %}
caps {{ mlstrat.as_materialized() }} (
    select
        {% for input in study.inputs %}
        {% set value = mlstrat.capped_population(study, input.column, input.metric) %}
        {% set cap = mlstrat.quantile(value, study.cap) %}
        case when {{ cap }} > {{ mlstrat.quantile(value, 0.5) }}{{ ' and ' ~ cap ~ ' > 0' if input.metric in study.ratios else '' }} then {{ cap }} else {{ mlstrat.infinity() }} end as {{ input.column }}_cap{{ '' if loop.last else ',' }}
        {% endfor %}
    from input
    where {{ mlstrat.passed('guard') }}
)
{%- endmacro %}

{% macro capped_population(study, column, metric) -%}
{% set value = mlstrat.number(column) if study.missing == 'attrition' else mlstrat.filled(column) -%}
{{ 'case when ' ~ mlstrat.number('w' ~ metric) ~ ' <> 0 then ' ~ value ~ ' end' if metric in study.ratios else value }}
{%- endmacro %}

{# A column of `input` under its cap. A ratio's two shrink by one factor, so a unit keeps its own ratio. #}
{% macro capped(study, input) -%}
{% if input.metric in study.ratios -%}
{{ mlstrat.filled(input.column) }} / greatest(1, {{ mlstrat.filled('y' ~ input.metric) }} / y{{ input.metric }}_cap, {{ mlstrat.filled('w' ~ input.metric) }} / w{{ input.metric }}_cap)
{%- else -%}
least({{ mlstrat.filled(input.column) }}, {{ input.column }}_cap)
{%- endif %}
{%- endmacro %}

{# `cap_report`: each metric's caps, and the share of its nonzero values that they lower. #}
{% macro cap_report_step(study) %}
{% set rows = [] %}
{% for y in study.outcomes %}
    {% set lowered = 'count(case when ' ~ mlstrat.capped(study, {'column': y, 'metric': loop.index}) ~ ' < ' ~ mlstrat.filled(y) ~ ' then 1 end)' %}
    {% do rows.append([
        loop.index | string,
        'nullif(max(' ~ y ~ '_cap), ' ~ mlstrat.infinity() ~ ')',
        'nullif(max(w' ~ loop.index ~ '_cap), ' ~ mlstrat.infinity() ~ ')' if loop.index in study.ratios else mlstrat.double('null'),
        mlstrat.double(lowered) ~ ' / nullif(count(nullif(' ~ mlstrat.number(y) ~ ', 0)), 0)'
    ]) %}
{% endfor %}
cap_report as (
    select
{{ mlstrat.stack(['metric', 'capped_at', 'denominator_capped_at', 'lowered_share'], rows) }}
    from input
    cross join caps
)
{%- endmacro %}
