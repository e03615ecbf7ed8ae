{# From the user's table to two-arm comparisons: an arm against the control, in one subset.

   `compared` has each randomized unit (a cluster is one unit, with its members' totals) once for
   each comparison of its arm: the controls are in all of them. A unit outside the subset stays,
   with zeros, so blocks remain whole. `block_counts` has each block once for each comparison. #}
{% macro experiment_steps(data, study, totals) %}
{% set clustered = study.cluster is not none %}
{% set has_subsets = study.readouts.has_subsets %}
{{ mlstrat.input_steps(data, study) }},
cell_sizes {{ mlstrat.as_materialized() }} (
    select block, arm, {{ 'count(distinct cluster_id)' if clustered else 'count(*)' }} as units, count(*) as people
    from input
    group by block, arm
),
block_sizes {{ mlstrat.as_materialized() }} (
    select block, {{ mlstrat.double('sum(units)') }} as units, count(*) as arms
    from cell_sizes
    group by block
),
arms {{ mlstrat.as_materialized() }} (
    select
        arm,
        row_number() over (order by arm) as comparison,
        arm = {{ mlstrat.literal(study.control) }} as is_control,
        cast(sum(people) as bigint) as people
    from cell_sizes
    group by arm
),
{{ mlstrat.guard_step('guard', mlstrat.experiment_faults(study)) }},
totals {{ mlstrat.as_materialized() }} (
    select sum(units) as all_units, count(*) as blocks from block_sizes
),
{{ mlstrat.member_steps(study) }},
{% if has_subsets %}
{{ mlstrat.subset_steps(study.readouts) }},
{% endif %}
questions {{ mlstrat.as_materialized() }} (
    select {{ 'subsets.*, comparison as arm_number, comparison + 1000 * subset as ' if has_subsets else '' }}comparison, arm
    from arms{{ ' cross join subsets' if has_subsets else '' }}
    where not is_control and {{ mlstrat.passed('guard') }}
),
sides {{ mlstrat.as_materialized() }} (
    select q.comparison, {{ 'q.dimension, q.segment, ' if has_subsets else '' }}q.arm as treatment, side.arm as side, case when side.is_control then 0 else 1 end as treated
    from questions as q
    cross join arms as side
    where side.is_control or side.arm = q.arm
),
block_counts {{ mlstrat.as_materialized() }} (
    select
        q.comparison,
        b.block,
        b.units / totals.all_units as share,
        b.units,
        {{ mlstrat.double('treated.units') }} as n1,
        {{ mlstrat.double('control.units') }} as n0
    from block_sizes as b
    cross join totals
    join cell_sizes as treated on treated.block = b.block
    join cell_sizes as control on control.block = b.block and control.arm = {{ mlstrat.literal(study.control) }}
    join questions as q on q.arm = treated.arm
    where {{ mlstrat.passed('guard') }}
),
compared_members {{ mlstrat.as_inlined() }} (
    select {{ mlstrat.is_inside(study.readouts) if has_subsets else '1' }} as inside, members.*, comparison, treatment, treated
    from members
    join sides on sides.side = members.arm
),
compared {{ mlstrat.as_materialized() if clustered else mlstrat.as_inlined() }} (
    select
        {% for total in totals %}
        {{ 'sum(' ~ total.value ~ ')' if clustered else total.value }} as {{ total.column }},
        {% endfor %}
        comparison, treated, block, id
    from compared_members
    {% if clustered %}
    group by comparison, treated, block, id
    {% endif %}
)
{%- endmacro %}
