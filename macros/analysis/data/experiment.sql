{# From the user's table to two-arm comparisons: an arm against the control, in one subset.

   `compared` has each randomized unit (a cluster is one unit, with its members' totals) once for
   each comparison of its arm: the controls are in all of them. A unit outside the subset stays,
   with zeros, so blocks remain whole. `block_counts` has each block once for each comparison. #}
{% macro experiment_steps(data, study, totals) %}
{% set clustered = study.cluster is not none %}
{% set has_subsets = study.readouts.has_subsets %}
{{ mlstrat.input_steps(data, study) }},
arms {{ mlstrat.as_materialized() }} (
    select
        arm,
        row_number() over (order by arm) as comparison,
        arm = {{ mlstrat.literal(study.control) }} as is_control,
        count(*) as people
    from input
    group by arm
),
arm_pairs {{ mlstrat.as_materialized() }} (
    select own.comparison as arm_number, own.arm as treatment, side.arm as side, case when side.is_control then 0 else 1 end as treated
    from arms as own
    cross join arms as side
    where not own.is_control and (side.is_control or side.arm = own.arm)
        and own.comparison <= {{ mlstrat.most_arms() }} and side.comparison <= {{ mlstrat.most_arms() }}
),
block_arms {{ mlstrat.as_materialized() }} (
    select
        {% for is_side in ['treated', '1 - treated'] %}
        sum({{ mlstrat.double(is_side) }} * units) as n{{ '1' if loop.first else '0' }},
        {% endfor %}
        arm_number, block
    {% if clustered %}
    from (select distinct block, arm, cluster_id, 1 as units from input) as counted
    {% elif study.block is none %}
    from (select 1 as block, arm, people as units from arms) as counted
    {% else %}
    from (select block, arm, 1 as units from input) as counted
    {% endif %}
    {{ mlstrat.look_up('arm_pairs', 'arm_pairs') }} on side = counted.arm
    group by arm_number, block
),
{{ mlstrat.guard_step('guard', mlstrat.experiment_faults(study)) }},
arm_totals as (
    select arm_number, sum(n1) as n1, sum(n0) as n0, count(*) as blocks from block_arms group by arm_number
),
totals {{ mlstrat.as_materialized() }} (
    select sum(n1) + max(n0) as all_units, max(blocks) as blocks from arm_totals
),
{# With two arms this is empty, and costs its readers nothing. #}
treated_in_block {{ mlstrat.as_materialized() }} (
    select block, sum(n1) as all_treated from block_arms where (select count(*) from arms) > 2 group by block
),
{{ mlstrat.member_steps(study) }},
{% if has_subsets %}
{{ mlstrat.subset_steps(study.readouts) }},
{% endif %}
questions {{ mlstrat.as_materialized() }} (
    select {{ 'subsets.*, comparison + 1000 * subset as ' if has_subsets else '' }}comparison, arms.comparison as arm_number, arm
    from arms{{ ' cross join subsets' if has_subsets else '' }}
    where not is_control and {{ mlstrat.passed('guard') }}
),
sides {{ mlstrat.as_materialized() }} (
    select q.comparison, {{ 'q.dimension, q.segment, ' if has_subsets else '' }}treatment, side, treated
    from questions as q
    join arm_pairs as p on p.arm_number = q.arm_number
),
block_counts {{ mlstrat.as_inlined() }} (
    select q.comparison, b.block, n1, n0, n0 + coalesce(all_treated, n1) as units, (n0 + coalesce(all_treated, n1)) / all_units as share
    from block_arms as b
    {{ mlstrat.look_up('questions', 'q') }} on q.arm_number = b.arm_number
    left join treated_in_block as o on o.block = b.block
    cross join totals
),
compared_members {{ mlstrat.as_inlined() }} (
    select {{ mlstrat.is_inside(study.readouts) if has_subsets else '1' }} as inside, members.*, comparison, treatment, treated
    from members
    {{ mlstrat.look_up('sides', 'sides') }} on sides.side = members.arm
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
