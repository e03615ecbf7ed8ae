{# From `blocked` to `dealt`, whose `slot` picks one of the `labels`. Each hand is shuffled, and
   the arms are dealt along the whole cohort from one repeating cycle.

   A full block takes whole cycles, so it has the exact shares. Leftovers take the next labels of
   the cycle, so totals never drift. The cycle starts at a random slot, so every unit has exactly
   its nominal probability. The start comes from the units' own keys: one that came from the seed
   alone would give every cohort of one the same arm. #}
{% macro randomize_steps(design) %}
arm_tickets as (
    {% for arm in design.arms %}
    {% set weight = design.weights[loop.index0] %}
    {{ '' if loop.first else 'union all ' }}select {{ mlstrat.text(mlstrat.literal(arm)) }} as arm, {{ loop.index0 }} as arm_index, {{ mlstrat.double(weight) }} as weight, {{ mlstrat.series(weight) }} as ticket
    {% endfor %}
),
{# Each arm's labels are spread evenly through the cycle. #}
labels {{ mlstrat.as_materialized() }} (
    select
        arm,
        arm_index,
        weight / {{ design.cycle }} as probability,
        row_number() over (order by (2 * ticket + 1) / weight asc, arm_index asc) - 1 as slot
    from arm_tickets
),
{# Without groups each hand is a block, and the sort carries one column fewer. #}
{{ mlstrat.rank_step('shuffled', 'blocked', ['hand' if design.groups | length > 0 else 'block', 'shuffle_key']) }},
dealt as (
    select id, block, place, (place + turned) % {{ design.cycle }} as slot
    from shuffled
    cross join (select {{ design.cycle }} - min(group_key) % {{ design.cycle }} as turned from group_layout) as start_of_cycle
)
{%- endmacro %}
