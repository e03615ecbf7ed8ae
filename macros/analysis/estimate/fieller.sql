{# The step `name`: effect over `base`, with Fieller's interval, the ratios at which
   effect - ratio * base is within `critical` standard errors of zero. It is the delta method's in a
   large sample; for a lift in skewed revenue at 200 units that one covers as little as 85%.

   The base's products with the effect and itself are the terms `term` and `term` + 1. Each candidate
   variance is a quadratic in the ratio, so the accepted ratios solve a ratio^2 - 2 b ratio + c <= 0.
   Where a is negative they form two rays, and the one that holds the estimate is kept, unless even
   the sign of the base is in doubt. #}
{% macro fieller_steps(name, base, term) %}
{{ name }}_quadratics as (
    select
        v.comparison, v.metric, estimate, is_bounded,
        (of_effect - estimate * (2 * of_both - estimate * of_base)) / (base * base) as variance,
        nullif(1 - scale * of_base, 0) as a,
        estimate - scale * of_both as b,
        estimate * estimate - scale * of_effect as c
    from (
        select
            comparison, metric,
            max(case when term = 0 then variance end) as of_effect,
            max(case when term = {{ term }} then variance end) as of_both,
            max(case when term = {{ term + 1 }} then variance end) as of_base
        from candidates
        group by comparison, metric, candidate
    ) as v
    join (
        select
            comparison, metric, {{ base }} as base, effect / {{ base }} as estimate,
            critical < {{ mlstrat.infinity() }} as is_bounded,
            power(least(critical, 1e20) / {{ base }}, 2) as scale
        from judged
        where {{ base }} is not null and critical is not null
    ) as e on e.comparison = v.comparison and e.metric = v.metric
),
{{ name }} as (
    select
        comparison, metric,
        sqrt(greatest(max(variance), 0)) as std_error,
        {% for limit, extreme, sign, toward in [['lower', 'min', '-', '>'], ['upper', 'max', '+', '<']] %}
        case
            when bool_or(a > 0 and is_bounded) then {{ extreme }}(case when a > 0 then (b {{ sign }} coalesce(root, 0)) / a when root is not null and estimate {{ toward }} b / a then (b {{ sign }} root) / a else {{ sign }}{{ mlstrat.infinity() }} end)
            else {{ sign }}{{ mlstrat.infinity() }}
        end as ci_{{ limit }}{{ '' if loop.last else ',' }}
        {% endfor %}
    from (select *, case when b * b >= a * c then sqrt(b * b - a * c) end as root from {{ name }}_quadratics) as solved
    group by comparison, metric
)
{%- endmacro %}
