{# `lee_bounds`: the least and greatest effect on those who would be observed in either arm. The arm
   that responds more is trimmed to the other's rate, from the top and from the bottom. #}
{% macro lee_bound_steps(study) %}
{% set rows = [] %}
{% for y in study.outcomes %}{% do rows.append([loop.index | string, y, 'o' ~ loop.index]) %}{% endfor %}
{{ mlstrat.weighted_step('weighted_members', 'compared_members') }},
{% set in_arm = 'partition by comparison, metric, treated' %}
{# `rate` is the share of the arm that has this value. #}
observed_values as (
    select comparison, metric, treated, y, rate, sum(rate) over ({{ in_arm }} order by y rows unbounded preceding) as rate_so_far, sum(rate) over ({{ in_arm }}) as response
    from (
        select comparison, metric, treated, y, sum(weight * o) / sum(sum(weight)) over ({{ in_arm }}) as rate
        from (
            select
                comparison, treated, weight,
{{ mlstrat.stack(['metric', 'y', 'o'], rows) }}
            from weighted_members
            where inside = 1
        ) as stacked
        where metric <= {{ study.metrics | length - study.ratios | length }}
        group by comparison, metric, treated, y
    ) as rates
),
lee_bounds as (
    select
        comparison, metric,
        sum(y * case when treated = 1 then in_bottom else -in_top end) / nullif(max(kept), 0) as lee_lower,
        sum(y * case when treated = 1 then in_top else -in_bottom end) / nullif(max(kept), 0) as lee_upper
    from (
        select
            *,
            greatest(0, least(rate, kept - (rate_so_far - rate))) as in_bottom,
            greatest(0, least(rate, rate_so_far - (response - kept))) as in_top
        from (select *, min(response) over (partition by comparison, metric) as kept from observed_values) as with_rate
    ) as trimmed
    group by comparison, metric
    having min(treated) < max(treated)
)
{%- endmacro %}
