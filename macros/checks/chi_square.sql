{# The step `name`: the `keys` of `source`, and the `p_value` of its `statistic` for `df` up to 100.

   With x half the statistic, the lower tail is the sum of exp(-x) x^s / gamma(s + 1) over
   s = df/2, df/2 + 1, ... The gamma function is a running product, from gamma(1/2) or gamma(1).
   Below 1e-9, where that sum loses its digits, two terms of a continued fraction give three. #}
{% macro chi_square_step(name, source, keys) %}
{{ name }} as (
    select {% for key in keys %}{{ key }}, {% endfor %}case when far_tail < 1e-9 then far_tail else greatest(1 - lower_tail, 0) end as p_value
    from (
        select
            {% for key in keys %}{{ key }}, {% endfor %}

            sum(exp(greatest(s * ln(x) - x - log_gamma, -300))) as lower_tail,
            max(case when 2 * s = df and x > s + 10 then s * exp(s * ln(x) - x - log_gamma) / (x + 1 - s + (s - 1) / (x + 3 - s)) end) as far_tail
        from (select *, least(greatest(statistic / 2, 1e-100), 650) as x from {{ source }}) as halved
        join (
            select s, parity, parity * ln(pi()) / 2 + sum(ln(s)) over (partition by parity order by s) as log_gamma
            from (select {{ mlstrat.double('k + 1') }} / 2 as s, (k + 1) % 2 as parity from (select {{ mlstrat.series(600) }} as k) as steps) as shapes
        ) as gammas on parity = df % 2 and 2 * s >= df
        {{ 'group by ' ~ keys | join(', ') if keys | length > 0 else '' }}
    ) as both_tails
)
{%- endmacro %}
