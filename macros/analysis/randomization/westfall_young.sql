{# `stepped_down`: Westfall and Young's p-values, which allow for a comparison's other metrics. Each
   metric is held against the most extreme, in each draw, of itself and the less significant ones.
   The draws' own spread scales a plain difference, so that no assignment is favoured. #}
{% macro westfall_young_steps(test) %}
{% set signed = 'abs' if test.alternative == 'two-sided' else '+' if test.alternative == 'greater' else '-' %}
ranked_metrics {{ mlstrat.as_materialized() }} (
    select *, row_number() over (partition by comparison order by extremity desc, metric asc) as turn
    from (
        select p.comparison, p.metric, p.scale, p.can_studentize, {{ signed }}({{ mlstrat.statistic('p', '0', test) }}) as extremity
        from (
            select s.comparison, s.metric, s.can_studentize, s.dy, s.dz, s.cyy, s.cyz, s.czz, coalesce(nullif(spread.sd, 0), 1) as scale
            from searches as s
            join (select comparison, metric, sqrt(avg(dy * dy)) as sd from reference group by comparison, metric) as spread
                on spread.comparison = s.comparison and spread.metric = s.metric
        ) as p
    ) as measured
),
stepped_down as (
    select comparison, metric, max(p_value) over (partition by comparison order by turn rows unbounded preceding) as p_value
    from (
        select comparison, metric, turn, avg({{ mlstrat.double('case when most_extreme >= extremity - 1e-10 then 1 else 0 end') }}) as p_value
        from (
            select
                p.comparison, p.metric, turn, extremity,
                max({{ signed }}({{ mlstrat.statistic('d', '0', test) }})) over (partition by p.comparison, d.draw order by turn desc rows unbounded preceding) as most_extreme
            from reference as d
            join ranked_metrics as p on p.comparison = d.comparison and p.metric = d.metric
        ) as by_draw
        group by comparison, metric, turn
    ) as by_metric
)
{%- endmacro %}
