{# Each randomized unit (a cluster is one) as `id`, with its `block`, its `arm` by number and its
   `fold`. `layout` names the table of rows and the design's columns in it.

   Block-mates' outcomes reveal a unit's arm, so a block stays whole, and the blocks are dealt to
   the folds in turn. A model could not reach a large block from the others, so such a block is
   dealt out arm by arm: each fold then holds a smaller experiment with the same shares. #}
{% macro learned_folds(layout, folds) %}
{% set prefix = mlstrat.seed_prefix(layout.seed) ~ " || 'fold:' || " %}
with randomized {{ mlstrat.as_materialized() }} (
    select {{ '' if layout.cluster is none else 'distinct' }}
        {{ mlstrat.learned_id(layout) }} as id,
        {{ '1' if layout.block is none else 't.' ~ mlstrat.quote(layout.block) }} as block,
        {{ mlstrat.learned_arm(layout) }} as arm
    from {{ layout.rows }} as t
),
sizes {{ mlstrat.as_materialized() }} (
    select block, sum(units) as units, min(units) as smallest_arm
    from (select block, count(*) as units from randomized group by block, arm) as cells
    group by block
),
blocks {{ mlstrat.as_materialized() }} (
    select
        block,
        20 * units > all_units and smallest_arm >= case when block_count < {{ folds }} then {{ folds }} else {{ 2 * folds }} end as is_large
    from sizes
    cross join (select sum(units) as all_units, count(*) as block_count from sizes) as totals
),
{# Engines sort text differently, so blocks that are not numbered go by their hash. #}
whole_blocks as (
    select
        block,
        case when {{ mlstrat.is_numeric('block') }} then {{ mlstrat.number('block') }} else 0 end as block_number,
        {{ mlstrat.digest_key(mlstrat.digest(prefix ~ mlstrat.label('block')), 0) }} as block_key
    from blocks
    where not is_large
),
{{ mlstrat.rank_step('ranked', 'whole_blocks', ['block_number', 'block_key']) }}
select u.id, u.block, u.arm, cast(place % {{ folds }} as integer) as fold
from randomized as u
join ranked on ranked.block = u.block
union all
select id, block, arm, cast((row_number() over (partition by block, arm order by unit_key) - 1) % {{ folds }} as integer)
from (
    select u.*, {{ mlstrat.digest_key(mlstrat.digest(prefix ~ mlstrat.label('u.id')), 0) }} as unit_key
    from randomized as u
    join (select block from blocks where is_large) as large on large.block = u.block
) as keyed
{% endmacro %}

{% macro learned_id(layout) %}t.{{ mlstrat.quote(layout.unit if layout.cluster is none else layout.cluster) }}{% endmacro %}

{% macro learned_arm(layout) -%}
case {{ mlstrat.label('t.' ~ mlstrat.quote(layout.arm)) }}{% for arm in layout.arms %} when {{ mlstrat.literal(arm) }} then {{ loop.index0 }}{% endfor %} end
{%- endmacro %}

{# The `columns` of the rows, and `mlstrat_is_founder`. Whoever joined a cluster in a later wave
   was measured after its treatment began. #}
{% macro learned_founders(rows, columns, cluster, wave_role) %}
select
    {% for name in columns %}
    t.{{ mlstrat.quote(name) }},
    {% endfor %}
    t.mlstrat_enrolled_in = min(t.mlstrat_enrolled_in) over (partition by t.{{ mlstrat.quote(cluster) }}) as mlstrat_is_founder
from {{ mlstrat.with_enrolment(rows, wave_role) }} as t
{% endmacro %}
