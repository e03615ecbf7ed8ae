{# `lift_limits`: Fieller's interval, the lifts at which effect - lift * control mean is within
   `critical` standard errors of zero. It is the delta method's in a large sample; on skewed
   revenue at 200 units that one covers as little as 85%.

   Each candidate variance is a quadratic in the lift, so the accepted lifts solve
   a lift^2 - 2 b lift + c <= 0. Where a is negative they form two rays, and the one that holds
   the estimate is kept, unless even the sign of the control mean is in doubt. #}
{% macro lift_steps() %}
lift_quadratics as (
    select
        v.comparison, v.metric,
        effect / lift_base as estimate,
        nullif(1 - scale * (at_both / 2 - at_zero), 0) as a,
        effect / lift_base + scale * at_gap / 4 as b,
        power(effect / lift_base, 2) - scale * at_zero as c
    from (
        select comparison, metric, sum((1 - abs(lift)) * variance) as at_zero, sum(abs(lift) * variance) as at_both, sum(lift * variance) as at_gap
        from candidates
        group by comparison, metric, candidate
    ) as v
    join (
        select e.*, power(critical / lift_base, 2) as scale
        from estimates as e
        join tails on tails.comparison = e.comparison and tails.metric = e.metric
        where lift_base is not null
    ) as e on e.comparison = v.comparison and e.metric = v.metric
),
lift_limits as (
    select
        comparison, metric,
        {% for name, extreme, sign, toward in [['lower', 'min', '-', '>'], ['upper', 'max', '+', '<']] %}
        case
            when bool_or(a > 0) then {{ extreme }}(case when a > 0 or (root is not null and estimate {{ toward }} b / a) then (b {{ sign }} root) / a else {{ sign }}{{ mlstrat.infinity() }} end)
            else {{ sign }}{{ mlstrat.infinity() }}
        end as lift_ci_{{ name }}{{ '' if loop.last else ',' }}
        {% endfor %}
    from (select *, case when b * b >= a * c then sqrt(b * b - a * c) end as root from lift_quadratics) as solved
    group by comparison, metric
)
{%- endmacro %}
