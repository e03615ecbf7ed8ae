{# From `blocked` to `assigned`: shuffle each hand, then deal the arms along the whole cohort from
   one repeating cycle of labels.

   A full block takes whole cycles, so it has the exact shares. Leftovers take the next labels of
   the cycle, so totals never drift. The cycle starts at a random slot, so every unit has exactly
   its nominal probability. The start comes from the units' own keys: one that came from the seed
   alone would give every cohort of one the same arm. #}
{% macro randomize_steps(design) %}
arm_tickets as (
    {% for arm in design.arms %}
    {% set weight = design.weights[loop.index0] %}
    {{ '' if loop.first else 'union all ' }}select {{ mlstrat.text(mlstrat.literal(arm)) }} as arm, {{ loop.index }} as arm_number, {{ mlstrat.double(weight) }} as weight, {{ mlstrat.series(weight) }} as ticket
    {% endfor %}
),
{# Each arm's labels are spread evenly through the cycle. #}
label_cycle as (
    select
        arm,
        weight / {{ design.cycle }} as probability,
        row_number() over (order by (2 * ticket + 1) / weight, arm_number) - 1 as slot
    from arm_tickets
),
labels as (
    select arm, probability, (slot + (select min(cohort_key) from group_layout)) % {{ design.cycle }} as slot
    from label_cycle
),
{{ mlstrat.rank_step('shuffled', 'blocked', ['hand', 'shuffle_key']) }},
assigned as (
    select s.id, s.block, l.arm, l.probability
    from shuffled as s
    join labels as l on l.slot = s.place % {{ design.cycle }}
)
{%- endmacro %}
