{# From `draws` to `inverted`: the p-value, and the constant effects that the same test accepts.

   Each limit is searched for along u in [0, 1), which reaches from the estimate to infinity.
   Four rounds of a grid bracket the outermost accepted effect. Inside the bracket each draw's
   point of exit is interpolated, and the limit is where too few draws remain. #}
{% macro inversion_steps(test) %}
{% set join_reference = 'join reference as d on d.comparison = p.comparison and d.metric = p.metric' %}
{{ mlstrat.guard_step('draw_guard', [mlstrat.confounded_fault()]) }},
observed {{ mlstrat.as_materialized() }} (
    select *, dy / dz as effect from draws where draw = 0 and {{ mlstrat.passed('draw_guard') }}
),
{# An enumeration already holds the observed assignment; random draws are joined by it. #}
reference {{ mlstrat.as_materialized() }} (
    select d.*
    from draws as d
    join tests as t on t.comparison = d.comparison and t.metric = d.metric
    where d.draw > 0 or not t.is_exact
),
searches {{ mlstrat.as_materialized() }} (
    select p.*, t.can_studentize, spread.draws, spread.references_count,
        floor({{ test.alpha }} * spread.references_count + 1e-9) + 1 as needed,
        coalesce(nullif(spread.sd, 0), nullif(abs(p.dy), 0), 1) as scale
    from observed as p
    join tests as t on t.comparison = p.comparison and t.metric = p.metric
    join (
        select
            p.comparison, p.metric,
            count(*) as references_count,
            count(nullif(d.draw, 0)) as draws,
            sqrt(avg((d.dy - p.effect * d.dz) * (d.dy - p.effect * d.dz))) as sd
        from observed as p
        {{ join_reference }}
        group by p.comparison, p.metric
    ) as spread on spread.comparison = p.comparison and spread.metric = p.metric
    where spread.draws > 0
),
bracket_0 as (
    select comparison, metric, 2 * side - 1 as side, {{ mlstrat.double('0') }} as u
    from (select comparison, metric, {{ mlstrat.series(2) }} as side from searches) as doubled
),
{% for round in range(1, 5) %}
bracket_{{ round }} {{ mlstrat.as_materialized() }} (
    select comparison, metric, side, coalesce(max(case when is_accepted then u end), min(u)) as u
    from (
        select p.comparison, p.metric, side, u, sum(case when {{ mlstrat.excess('d', 'tau', 'p.statistic', test) }} >= 0 then 1 else 0 end) >= max(needed) as is_accepted
        from (
            select *, {{ mlstrat.statistic('p', 'tau', test) }} as statistic
            from (
                select s.*, side, u, {{ mlstrat.effect_at('u') }} as tau
                from (
                    select comparison, metric, side, u + {{ mlstrat.double('step') }} / {{ 8 ** round }} as u
                    from (select *, {{ mlstrat.series(8) }} as step from bracket_{{ round - 1 }}) as steps
                ) as grid
                join searches as s on s.comparison = grid.comparison and s.metric = grid.metric
            ) as p
        ) as p
        {{ join_reference }}
        group by p.comparison, p.metric, side, u
    ) as judged
    group by comparison, metric, side
),
{% endfor %}
bracket_ends as (
    select p.*, {{ mlstrat.statistic('p', 'near', test) }} as near_statistic, {{ mlstrat.statistic('p', 'far', test) }} as far_statistic
    from (
        select s.*, side, {{ mlstrat.effect_at('u') }} as near, {{ mlstrat.effect_at('least(u + ' ~ mlstrat.double('1') ~ ' / 4096, 0.99999)') }} as far
        from bracket_4 as b
        join searches as s on s.comparison = b.comparison and s.metric = b.metric
    ) as p
),
{# Only the last bracket can hold enough draws at its far end, and it ends at infinity. #}
exits as (
    select
        comparison, metric, side, needed,
        case
            when far_excess >= 0 then {{ mlstrat.infinity() }}
            when near_excess < 0 then side * near
            else side * (near + (far - near) * greatest(near_excess - 1e-10, 0) / (near_excess - far_excess))
        end as reach
    from (
        select
            p.comparison, p.metric, side, needed, near, far,
            {{ mlstrat.excess('d', 'near', 'near_statistic', test) }} as near_excess,
            {{ mlstrat.excess('d', 'far', 'far_statistic', test) }} as far_excess
        from bracket_ends as p
        {{ join_reference }}
    ) as ends
),
limits as (
    select comparison, metric, min(case when side = -1 then -reach end) as ci_lower, max(case when side = 1 then reach end) as ci_upper
    from (select *, row_number() over (partition by comparison, metric, side order by reach desc) as turn from exits) as ordered
    where turn = needed
    group by comparison, metric
),
without_effect as (
    select
        p.comparison, p.metric, p.scale, p.statistic as observed,
        {{ mlstrat.statistic('d', '0', test) }} as drawn,
        {{ mlstrat.excess('d', '0', 'p.statistic', test) }} >= 0 as is_extreme
    from (select *, {{ mlstrat.statistic('p', '0', test) }} as statistic from searches as p) as p
    {{ join_reference }}
),
p_values as (
    select comparison, metric, avg({{ mlstrat.double('case when is_extreme then 1 else 0 end') }}) as p_value
    from without_effect
    group by comparison, metric
),
inverted as (
    select
        s.comparison, s.metric, s.effect, l.ci_lower, l.ci_upper, p.p_value, s.draws,
        case when least(-l.ci_lower, l.ci_upper) = {{ mlstrat.infinity() }} then 'Too few assignments or draws to reject any effect at this alpha.' end as note
    from searches as s
    join limits as l on l.comparison = s.comparison and l.metric = s.metric
    join p_values as p on p.comparison = s.comparison and p.metric = s.metric
)
{%- endmacro %}

{% macro effect_at(u) %}s.effect + side * 4 * s.scale / abs(s.dz) * {{ u }} / (1 - {{ u }}){% endmacro %}

{# The statistic of the draw in `row`, under the constant effect `tau`. The studentized one is
   D / sqrt(C + D^2): it orders draws as D / sqrt(C) does, and stays finite where C is zero. #}
{% macro statistic(row, tau, test) -%}
{% set difference = '(' ~ row ~ '.dy - ' ~ tau ~ ' * ' ~ row ~ '.dz)' %}
{% if test.statistic == 'difference' -%}
{{ difference }} / p.scale
{%- else -%}
{{ difference }} / case when p.can_studentize then sqrt(greatest({{ mlstrat.draw_variance(row, tau) }}, 1e-14 * p.scale * p.scale) + {{ difference }} * {{ difference }}) else p.scale end
{%- endif %}
{%- endmacro %}

{% macro draw_variance(row, tau) %}{{ row }}.cyy - {{ tau }} * (2 * {{ row }}.cyz - {{ tau }} * {{ row }}.czz){% endmacro %}

{# How much more extreme a draw is than the observed one. Ties, to within rounding, count. #}
{% macro excess(row, tau, observed, test) -%}
{% set drawn = mlstrat.statistic(row, tau, test) %}
{% if test.alternative == 'two-sided' -%}
(abs({{ drawn }}) - abs({{ observed }}) + 1e-10)
{%- elif test.alternative == 'greater' -%}
({{ drawn }} - {{ observed }} + 1e-10)
{%- else -%}
({{ observed }} - {{ drawn }} + 1e-10)
{%- endif %}
{%- endmacro %}

{% macro confounded_fault() %}
    select 'The score and covariates reproduce the arms exactly, so no effect can be told from them. Use fewer, and only those measured before assignment.' as message
    from draws
    where draw = 0 and abs(dz) < 1e-9
{%- endmacro %}
