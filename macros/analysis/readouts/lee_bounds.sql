{# `lee_bounds`: the least and greatest effect on those who would be observed in either arm, with their
   standard errors. The arm that responds more is trimmed to the other's rate, from one end for each
   `bound`: -1 is the lower, and 1 the upper. #}
{% macro lee_bound_steps(study) %}
{% set rows = [] %}
{% for y in study.outcomes %}{% do rows.append([loop.index | string, y, 'o' ~ loop.index]) %}{% endfor %}
{% set in_arm = 'partition by comparison, metric, treated' %}
{{ mlstrat.weighted_step('weighted_members', 'compared_members') }},
responses {{ mlstrat.as_materialized() }} (
    select *
    from (
        select
            comparison, treated, id, weight,
{{ mlstrat.stack(['metric', 'y', 'o'], rows) }}
        from weighted_members
        where inside = 1
    ) as stacked
    where metric <= {{ study.metrics | length - study.ratios | length }}
),
{# `rate` is the share of the arm that was observed with this value. #}
observed_values as (
    select comparison, metric, treated, y, rate, sum(rate) over ({{ in_arm }} order by y rows unbounded preceding) as rate_so_far, sum(rate) over ({{ in_arm }}) as response
    from (
        select comparison, metric, treated, y, sum(weight * o) / sum(sum(weight)) over ({{ in_arm }}) as rate
        from responses
        group by comparison, metric, treated, y
    ) as rates
    where rate > 0
),
{# An arm `keeps` its top values (1) or its bottom ones (-1), as far in as `edge`. #}
kept_means {{ mlstrat.as_materialized() }} (
    select
        comparison, metric, treated, bound, keeps, kept, response,
        sum(y * least(rate, kept - rate_before)) / kept as kept_mean,
        keeps * min(keeps * y) as edge
    from (
        select *, case when keeps = 1 then response - rate_so_far else rate_so_far - rate end as rate_before
        from (
            select *, 2 * step - 1 as bound, (2 * step - 1) * (2 * treated - 1) as keeps
            from (
                select *, {{ mlstrat.series(2) }} as step
                from (select *, min(response) over (partition by comparison, metric) as kept from observed_values) as with_rate
            ) as doubled
        ) as directed
    ) as placed
    where rate_before < kept * (1 - 1e-9)
    group by comparison, metric, treated, bound, keeps, kept, response
),
{# The other arm's rate of response sets the trim, and so moves the trimmed mean by its `edge_gap`. #}
trims {{ mlstrat.as_materialized() }} (
    select
        own.*,
        own.response > other.response + (1 - 2 * own.treated) * 1e-9 as is_trimmed,
        other.edge - other.kept_mean as edge_gap
    from kept_means as own
    join kept_means as other on other.comparison = own.comparison and other.metric = own.metric and other.bound = own.bound and other.treated <> own.treated
),
{# Each randomized unit's influence on a bound. Leaving out the blocks errs on the wide side. #}
influences as (
    select
        r.comparison, r.metric, r.treated, bound,
        sum(weight * o * case when is_trimmed then keeps * greatest(keeps * (y - edge), 0) else y - kept_mean - edge_gap end / kept) as influence,
        sum(weight) as weight,
        max(kept_mean) as kept_mean
    from responses as r
    join trims as t on t.comparison = r.comparison and t.metric = r.metric and t.treated = r.treated
    group by r.comparison, r.metric, r.treated, bound, id
),
lee_bounds as (
    select
        comparison, metric,
        {% for name, bound in [['lower', '-1'], ['upper', '1']] %}
        sum(case when bound = {{ bound }} then (2 * treated - 1) * kept_mean end) as lee_{{ name }},
        sqrt(sum(case when bound = {{ bound }} then variance end)) as lee_{{ name }}_error{{ '' if loop.last else ',' }}
        {% endfor %}
    from (
        select comparison, metric, treated, bound, max(kept_mean) as kept_mean, count(*) * var_samp(influence - weight * mean_influence) / power(sum(weight), 2) as variance
        from (select *, sum(influence) over ({{ in_arm }}, bound) / sum(weight) over ({{ in_arm }}, bound) as mean_influence from influences) as centred
        group by comparison, metric, treated, bound
    ) as arm_variances
    group by comparison, metric
)
{%- endmacro %}
