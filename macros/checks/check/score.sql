{# The share of each metric's variance within the arms that a line in the score explains, over the
   randomized units. A poor score costs precision and biases nothing, so it never fails. #}
{% macro check_score_findings(checked) %}
{% set clustered = checked.cluster is not none %}
{% set rows = [] %}
{% for y in checked.outcomes %}
    {% do rows.append([y.item | string, y.column ~ '_units', y.column ~ '_variance', y.column ~ '_score', y.column ~ '_both']) %}
{% endfor %}
{% set is_weak = 'r2 < 0.01 or r2 * df < 4 * (1 - r2)' %}
{% set status %}case when r2 is null then 'skipped' when {{ is_weak }} then 'warn' else 'pass' end{% endset %}
{% set detail %}
case
            when r2 is null then 'Too few values of ' || name || ' or of the score differ to compare them.'
            else 'The score explains ' || {{ mlstrat.with_decimals('100 * r2', 1) }} || '% of the variance of ' || name || ' within the arms'
                || case
                    when {{ is_weak }} then ', which is next to nothing or may be chance. The effects stay valid, but gain little from it.'
                    when products < 0 then ', with higher scores for lower values.'
                    else '.'
                end
        end
{%- endset %}
    select
{{ mlstrat.check_finding('score', status, 'null', detail, 'v.item', 'name', 'null', 'r2', 'null') }}
    from variables as v
    left join (
        select *, case when df > 0 then power(products / nullif(sqrt(squares) * sqrt(score_squares), 0), 2) end as r2
        from (
            select item, sum(units - 1) - 1 as df, sum(units * variance) as squares, sum(units * score_variance) as score_squares, sum(units * covariance) as products
            from (
                select
{{ mlstrat.stack(['item', 'units', 'variance', 'score_variance', 'covariance'], rows) }}
                from (
                    select
                        {% for y in checked.outcomes %}
                        count({{ y.column }}) as {{ y.column }}_units,
                        var_pop({{ y.column }}) as {{ y.column }}_variance,
                        var_pop(case when {{ y.column }} is not null then x1 end) as {{ y.column }}_score,
                        covar_pop({{ y.column }}, x1) as {{ y.column }}_both,
                        {% endfor %}
                        arm
                    from (
                        select
                            {% for y in checked.outcomes %}
                            {{ 'avg' if clustered else '' }}({{ 'coalesce(' ~ y.column ~ ', 0)' if checked.missing == 'zero' else y.column }}) as {{ y.column }},
                            {% endfor %}
                            {{ 'avg(x1) as ' if clustered else '' }}x1, arm
                        from members
                        {{ 'group by arm, cluster_id' if clustered else '' }}
                    ) as randomized
                    where x1 is not null
                    group by arm
                ) as by_arm
            ) as stacked
            where units > 0
            group by item
        ) as pooled
    ) as fits on fits.item = v.item
    where v.family = 'attrition'
{%- endmacro %}
