{# Pearson's test of the arms' sizes, for check and for the dbt test. #}

{# A query for each `arm` of a design, and its `weight`. #}
{% macro listed_arms(design) %}
    {% for name in design.arms %}
    {{ '' if loop.first else 'union all ' }}select {{ mlstrat.text(mlstrat.literal(name)) }} as arm, {{ design.weights[loop.index0] }} as weight
    {% endfor %}
{% endmacro %}

{# From `planned` (arm, weight) and `counted` (arm, units) to `shares`, with each arm that is in
   either, and to `pearson`, with the `statistic` and its `df`. #}
{% macro sample_ratio_steps() %}
shares {{ mlstrat.as_materialized() }} (
    select *, all_units * share as expected
    from (
        select
            arm,
            cast(sum(units) as bigint) as units,
            cast(sum(sum(units)) over () as bigint) as all_units,
            {{ mlstrat.double('sum(weight)') }} / sum(sum(weight)) over () as share
        from (select arm, units, 0 as weight from counted union all select arm, 0, weight from planned) as both_kinds
        group by arm
    ) as totals
),
pearson as (
    select coalesce(sum((units - expected) * (units - expected) / nullif(expected, 0)), 0) as statistic, greatest(count(*) - 1, 1) as df
    from shares
    where share > 0
)
{%- endmacro %}
