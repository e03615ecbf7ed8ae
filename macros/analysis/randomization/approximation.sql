{# `approximated`: the comparisons that plain SQL does not draw for, with the columns of `inverted`.

   The variance is the larger of the observed one and that over all assignments: the first allows
   for arms with unequal spread, the second for a small arm that missed the large values. #}
{% macro approximation_steps(test) %}
{% set two_sided = test.alternative == 'two-sided' %}
approximate_errors {{ mlstrat.as_materialized() }} (
    select *, coalesce(effect / nullif(std_error, 0), 0) as t
    from (
        select
            o.comparison, o.metric, o.effect,
            greatest(sum(k) - 1, 1) as df,
            sqrt(greatest(
                max({{ mlstrat.draw_variance('o', 'o.effect') }}),
                sum(share * share * n / (k * (n - k) * (n - 1)) * (yy - o.effect * (2 * yz - o.effect * zz) - power(y - o.effect * z, 2) / n)),
                power(1e-14 * o.effect, 2)
            )) / max(abs(o.dz)) as std_error
        from observed as o
        join draw_blocks as b on b.comparison = o.comparison and b.is_approximate
        join block_sums as s on s.block_number = b.block_number and s.metric = o.metric
        group by o.comparison, o.metric, o.effect
    ) as spread
),
{{ mlstrat.student_t_steps('tails', 'approximate_errors', ['comparison', 'metric'], test.alpha if two_sided else '(2 * ' ~ test.alpha ~ ')') }},
approximated as (
    select
        e.comparison, e.metric, effect,
        {{ '-' ~ mlstrat.infinity() if test.alternative == 'less' else 'effect - critical * std_error' }} as ci_lower,
        {{ mlstrat.infinity() if test.alternative == 'greater' else 'effect + critical * std_error' }} as ci_upper,
        {% if two_sided %}
        p_value,
        {% else %}
        case when t {{ '>' if test.alternative == 'greater' else '<' }} 0 then p_value / 2 else 1 - p_value / 2 end as p_value,
        {% endif %}
        0 as draws,
        'Normal approximation: more than 2,000 units are in large blocks. Python draws for real at any size.' as note
    from approximate_errors as e
    join tails on tails.comparison = e.comparison and tails.metric = e.metric
)
{%- endmacro %}
