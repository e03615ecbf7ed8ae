{# What the arguments say of the plan. Weights alone belong to the default arms of assign. #}
{% macro check_plan(arms, weights) %}
    {% set names = ['control', 'treatment'] if arms is none else mlstrat.arm_names(arms) %}
    {{ return({
        'arms': names,
        'weights': mlstrat.arm_weights(arms, weights, names | length),
        'has_arms': arms is not none or weights is not none,
        'has_weights': arms is mapping or weights is not none
    }) }}
{% endmacro %}

{# `planned`: each arm and its weight. What the arguments leave open comes from the table.

   Its column `probability` counts if each arm has one value, or a mean of `block_shares`, and they
   add up to at most 1. What they leave `unclaimed` belongs to arms that have no rows. #}
{% macro check_plan_steps(checked, plan) %}
recorded {{ mlstrat.as_materialized() }} (
    select
        count(*) > 0 and count(probability) = count(*) and sum(probability) < 1 + 1e-6 as has_shares,
        1 - sum(probability) as unclaimed,
        count(case when arm = {{ checked.control }} then 1 end) > 0 as has_control,
        count(*) as labels
    from arms
),
named as (
    {% if plan.has_arms %}
{{ mlstrat.listed_arms(plan) }}
    {% else %}
    select arm, 1 as weight from arms
    union all
    select case when has_control then 'another arm' else {{ checked.control }} end, 1
    from recorded
    where case when has_shares then unclaimed > 1e-6 else labels < 2 or not has_control end
    {% endif %}
),
planned as (
    select
        named.arm,
        case
            when not has_shares then weight
            else coalesce(probability, greatest(unclaimed, 1e-6) / nullif(count(*) over () - count(probability) over (), 0))
        end as weight
    from named
    left join arms on arms.arm = named.arm
    cross join recorded
)
{%- endmacro %}
