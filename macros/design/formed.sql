{# Blocks without a closed form are formed in Python, between the first two macros here. They come
   back as the table `design.formed`, with each `unit`'s `formed_block` and, from a model, its
   `score`. From there a formed block is one more group, and is randomized like any other. #}

{# Each unit of a checked cohort: its id as text, the `columns`, and two keys. `tie_key` stands for
   the unit or cluster that is randomized, and `group_key` for its group. Both are NULL in a
   cluster that is already `enrolled`. #}
{% macro units_to_block(cohort, design, columns, enrolled) %}
{% set id = 't.' ~ mlstrat.quote(design.unit if design.cluster is none else design.cluster) %}
with cohort {{ mlstrat.as_materialized() }} (
    select * from {{ cohort }} as t
),
{% if enrolled is not none %}
dealt_before as (
    select {{ id }} as id from {{ enrolled }} as t
),
{% endif %}
{{ mlstrat.cohort_steps(design, design.unit, enrolled is not none) }},
keys as (
    select id, tie_key, {{ 'min(tie_key) over (partition by ' ~ design.groups | join(', ') ~ ')' if design.groups else '0' }} as group_key
    from stratified
)
select
    {% for name in columns %}
    t.{{ mlstrat.quote(name) }} as column_{{ loop.index0 }},
    {% endfor %}
    {{ mlstrat.label('t.' ~ mlstrat.quote(design.unit)) }} as unit,
    keys.tie_key,
    keys.group_key
from cohort as t
left join keys on keys.id = {{ id }}
where {{ mlstrat.passed('guard') }}
{% endmacro %}

{# assign, with its `arguments`, on formed blocks. #}
{% macro assign_formed(cohort, formed, has_model, arguments) %}
{% set design = mlstrat.design(formed=formed, **arguments) %}
{{ mlstrat.assigned(mlstrat.with_formed_score(cohort, formed, design.unit) if has_model else cohort, design) }}
{% endmacro %}

{% macro with_formed_score(cohort, formed, unit) -%}
(select t.*, f.score from {{ cohort }} as t {{ mlstrat.join_formed(formed, unit) }})
{%- endmacro %}

{# By text, which is the one form in which every type of id comes back from Python unchanged. #}
{% macro join_formed(formed, unit) -%}
left join {{ formed }} as f on f.unit = {{ mlstrat.label('t.' ~ mlstrat.quote(unit)) }}
{%- endmacro %}
