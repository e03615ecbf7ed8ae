{# From `stratified` to `blocked`: rank each group by score and cut it into blocks.

   `hand` numbers the sets of units that are shuffled together. It is the block, except that
   groups too small for a block stay separate hands and share a block for the analysis. #}
{% macro block_steps(design, is_wave) %}
{% set groups = design.groups %}
{% set size = design.block_size %}
group_sizes as (
    select
        {% for column in groups %}
        {{ column }},
        {% endfor %}
        count(*) as units,
        {% if size is not none %}
        {{ mlstrat.quotient('count(*)', size) }} as blocks,
        {% else %}
        least({{ 1 if design.n_blocks is none else design.n_blocks }}, {{ mlstrat.quotient('count(*)', design.cycle) }}) as blocks,
        {% endif %}
        min(tie_key) as group_key
    from stratified
    {% if groups | length > 0 %}
    group by {{ groups | join(', ') }}
    {% endif %}
),
{% if design.n_blocks is not none and not is_wave %}
{{ mlstrat.guard_step('strata_guard', [mlstrat.thin_strata_fault(design)]) }},
{% endif %}
{# Groups are ordered by a key of their members, since the order of text depends on the engine.
   Small groups come last, so that their labels are dealt in one run. #}
{% set earlier = 'order by case when blocks = 0 then 1 else 0 end asc, group_key asc rows unbounded preceding' %}
group_layout {{ mlstrat.as_materialized() }} (
    select
        *,
        cast(sum(units) over ({{ earlier }}) - units as bigint) as first_place,
        cast(sum(blocks) over ({{ earlier }}) - blocks as bigint) as first_block,
        cast(sum(case when blocks = 0 then units else 0 end) over () as bigint) as pooled_units
    from group_sizes
    {% if design.n_blocks is not none and not is_wave %}
    where {{ mlstrat.passed('strata_guard') }}
    {% endif %}
),
{# A pool that is itself too small joins the middle block of the last full group. #}
pool as (
    select
        case
            when max(pooled_units) >= {{ design.smallest }} or max(blocks) = 0 then max(first_block + blocks)
            else max(case when blocks > 0 then first_block + {{ mlstrat.quotient('blocks', 2) }} end)
        end as pool_block
    from group_layout
),
{% if groups | length > 0 %}
grouped as (
    select k.id, k.score, k.tie_key, k.shuffle_key, g.first_place
    from stratified as k
    join group_layout as g on {% for column in groups %}{{ '' if loop.first else ' and ' }}{{ mlstrat.same_value('k.' ~ column, 'g.' ~ column) }}{% endfor %}

),
{{ mlstrat.rank_step('ranked', 'grouped', ['first_place', 'score', 'tie_key']) }},
{% else %}
{{ mlstrat.rank_step('ranked', 'stratified', ['score', 'tie_key']) }},
{% endif %}
placed as (
    select r.id, r.shuffle_key, r.place - g.first_place as place, g.units, g.blocks, g.first_place, g.first_block
    from ranked as r
    {{ 'join group_layout as g on g.first_place = r.first_place' if groups | length > 0 else 'cross join group_layout as g' }}
),
cut as (
    select
        *,
        case
            when blocks = 0 then 0
        {% if size is not none %}
            {# The middle block, where scores lie closest, takes the leftovers. #}
            {% set middle = mlstrat.quotient('blocks', 2) %}
            else greatest(least({{ mlstrat.quotient('place', size) }}, {{ middle }}), {{ mlstrat.quotient('greatest(place - units % ' ~ size ~ ', 0)', size) }})
        {% else %}
            {# NTILE, spelled out because the count differs between groups: the first strata take one more unit. #}
            {% set least_units = mlstrat.quotient('units', 'blocks') %}
            else greatest({{ mlstrat.quotient('place', least_units ~ ' + 1') }}, {{ mlstrat.quotient('greatest(place - units % blocks, 0)', least_units) }})
        {% endif %}
        end as block_in_group
    from placed
),
blocked as (
    select
        id,
        shuffle_key,
        first_place + block_in_group as hand,
        1 + case when blocks = 0 then pool_block else first_block + block_in_group end as block
    from cut
    cross join pool
)
{%- endmacro %}

{% macro thin_strata_fault(design) %}
    select
        'n_blocks is {{ design.n_blocks }}, but ' || {{ mlstrat.with_commas('max(units)') }}
            || ' units fill at most ' || {{ mlstrat.with_commas('max(blocks)') }} || ' blocks that hold every arm. Ask for fewer blocks.' as message
    from group_sizes
    having max(blocks) < {{ design.n_blocks }} and {{ design.n_blocks }} > 1
{%- endmacro %}
