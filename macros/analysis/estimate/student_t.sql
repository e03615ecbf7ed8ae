{# Student's t without a gamma function or recursion.

   The two-sided tail is the integral over s of sech(s) (1 + t^2 (1 + exp(2s)) / df)^(-df/2) / pi,
   which 160 even nodes give to eight digits. The quantile takes Newton steps on ln p against
   ln t, starting from the bound that dropping exp(2s) gives.

   Reads `source`: the `keys`, `t` and `df`. Writes `name`: the keys, the two-sided `p_value`
   of t, and the `critical` t whose two-sided tail is `alpha`. #}
{% macro student_t_steps(name, source, keys, alpha) %}
{% set keys = keys | join(', ') %}
t_nodes {{ mlstrat.as_materialized() }} (
    select exp(2 * s) as growth, 1 / (exp(s) + exp(-s)) as node_weight
    from (select -22 + {{ mlstrat.double('k') }} / 4 as s from (select {{ mlstrat.series(160) }} as k) as steps) as nodes
),
{# The row with `searching` = 0 keeps the observed t, and so shares the last step's integral. #}
t_step_0 as (
    select
        {{ keys }}, df, searching,
        case when searching = 1 then sqrt(df * (power({{ alpha }}, -2 / df) - 1)) else least(abs(t), 1e100) end as t
    from (select *, {{ mlstrat.series(2) }} as searching from {{ source }} where t is not null) as doubled
),
{% for step in range(1, 7) %}
t_step_{{ step }} {{ mlstrat.as_materialized() }} (
    select
        {{ keys }}, df, searching, log_p,
        case when searching = 1 then t * exp((log_p - ln({{ alpha }})) / steepness) else t end as t
    from (
        select
            {{ keys }}, df, searching, t,
            ln(sum(term) / sum(node_weight)) - df / 2 * {{ mlstrat.log1p('t * t / df') }} as log_p,
            df * sum(term * t * t * (1 + growth) / (df + t * t * (1 + growth))) / sum(term) as steepness
        from (
            {# Exponents are clamped because some engines raise on underflow. #}
            select *, node_weight * exp(greatest(-df / 2 * {{ mlstrat.log1p('t * t / (df + t * t) * growth') }}, -300)) as term
            from t_step_{{ step - 1 }}
            cross join t_nodes
        ) as terms
        group by {{ keys }}, df, searching, t
    ) as integrals
),
{% endfor %}
{{ name }} as (
    select
        {{ keys }},
        max(case when searching = 0 then case when log_p < -708 then 0 else exp(log_p) end end) as p_value,
        max(case when searching = 1 then t end) as critical
    from t_step_6
    group by {{ keys }}
)
{%- endmacro %}

{% macro log1p(x) %}(case when {{ x }} < 1e-5 then {{ x }} * (1 - {{ x }} / 2) else ln(1 + {{ x }}) end){% endmacro %}
