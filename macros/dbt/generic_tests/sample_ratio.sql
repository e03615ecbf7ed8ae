{# Fails for every arm when Pearson's test rejects the planned shares, and for any arm that has no
   units or was not planned. #}
{% test sample_ratio(model, arms=['control', 'treatment'], weights=none, alpha=0.001, arm='arm', cluster=none) %}
{% set design = mlstrat.tested_design(arms, weights, none) %}
with {{ mlstrat.arm_count_steps(model, design, arm, none, cluster) }},
compared as (
    select
        arm,
        cast(sum(units) as bigint) as units,
        {{ mlstrat.double('sum(sum(units)) over ()') }} * sum(weight) / {{ design.cycle }} as expected
    from (select arm, units, 0 as weight from counted union all select arm, 0, weight from planned) as both_kinds
    group by arm
),
pearson as (
    select sum((units - expected) * (units - expected) / nullif(expected, 0)) as statistic from compared
),
{{ mlstrat.chi_square_step('tail', 'pearson', design.arms | length - 1) }}
select arm, units, expected, p_value
from compared
cross join tail
where units = 0 or expected = 0 or p_value < {{ mlstrat.level(alpha) }}
{% endtest %}

{# The step `name`: the `p_value` of the `statistic` in `source`, within 1e-12, for `df` up to 99.

   With x half the statistic, the lower tail is the sum of exp(-x) x^s / gamma(s + 1) over
   s = df/2, df/2 + 1, ... The gamma function is a running product, from gamma(1/2) or gamma(1). #}
{% macro chi_square_step(name, source, df) %}
{{ name }} as (
    select greatest(1 - sum(exp(greatest(s * ln(x) - x - log_gamma, -300))), 0) as p_value
    from (
        select s, {{ 'ln(pi()) / 2 + ' if df % 2 == 1 else '' }}sum(ln(s)) over (order by s) as log_gamma
        from (select {{ mlstrat.double('k') }} + {{ 0.5 if df % 2 == 1 else 1 }} as s from (select {{ mlstrat.series(400) }} as k) as steps) as shapes
    ) as gammas
    cross join (select least(greatest(statistic / 2, 1e-100), 150) as x from {{ source }}) as halved
    where 2 * s >= {{ df }}
)
{%- endmacro %}
