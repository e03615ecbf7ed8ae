{# `differences`: how each arm differs from the control in what treatment should not change, and
   the `statistic` that tests it. That is the clusters' sizes (item 0), each numeric predictor, and
   the share of each category: a predictor's most common texts, and any variable's NULLs.

   Also writes `variables`, and `categories` with each one's `share`. #}
{% macro check_difference_steps(checked) %}
{% set clustered = checked.cluster is not none %}
{% set listed = [['0', mlstrat.text('null'), "'cluster_sizes'", 'people' if clustered else '0']] %}
{% set measures = [{'item': '0', 'category': "''", 'column': 'person'}] if clustered else [] %}
{% for y in checked.outcomes %}
    {% do listed.append([y.item | string, mlstrat.literal(y.name), "'attrition'", '0']) %}
{% endfor %}
{% for x in checked.predictors %}
    {% do listed.append([x.item | string, mlstrat.literal(x.name), "'balance'", x.column ~ '_count']) %}
    {% do measures.append({'item': x.item | string, 'category': "''", 'column': x.column}) %}
{% endfor %}
{% set categorised = [] %}
{% set category_columns = [] %}
{% for variable in checked.outcomes + checked.predictors %}
    {% do categorised.append([variable.item | string, variable.column ~ '_category']) %}
    {% do category_columns.append(variable.column ~ '_category') %}
{% endfor %}
sides {{ mlstrat.as_materialized() }} (
    select treatment.arm as comparison, side.arm, case when side.is_control then 0 else 1 end as treated
    from (select arm from arms where not is_control and {{ mlstrat.passed('guard') }}) as treatment
    cross join arms as side
    where side.is_control or side.arm = treatment.arm
),
scales {{ mlstrat.as_materialized() }} (
    select
        {% for x in checked.predictors %}
        count({{ x.column }}) as {{ x.column }}_count,
        avg({{ x.column }}) as {{ x.column }}_mean,
        case when min({{ x.column }}) < max({{ x.column }}) then nullif(stddev_pop({{ x.column }}), 0) end as {{ x.column }}_sd,
        {% endfor %}
        count(*) as people,
        count(case when is_founder then 1 end) as founders
    from members
),
variables {{ mlstrat.as_materialized() }} (
    select *, {{ mlstrat.double("case when family = 'balance' then founders else people end") }} as measured
    from (
        select
            people, founders, (select max(arm) from arms where is_control) as control,
{{ mlstrat.stack(['item', 'name', 'family', 'numbers'], listed) }}
        from scales
    ) as listed
),
{% if measures | length > 0 %}
standardised {{ mlstrat.as_inlined() }} (
    select
        {% for x in checked.predictors %}
        coalesce(({{ x.column }} - {{ x.column }}_mean) / {{ x.column }}_sd, 0) as {{ x.column }},
        {% endfor %}
        {{ 'cluster_id, 1 as person, ' if clustered else '' }}block, arm
    from members
    cross join scales
),
{{ mlstrat.shuffled_difference_steps('of_numbers', 'standardised', [], measures, clustered) }},
{% endif %}
{% if categorised | length > 0 %}
categories {{ mlstrat.as_materialized() }} (
    select c.item, category, hits, hits / measured as share, family = 'attrition' as is_outcome
    from (
        select item, category, count(*) as hits, row_number() over (partition by item order by case when category = ' is NULL' then 0 else 1 end, count(*) desc, category) as place
        from (
            select
{{ mlstrat.stack(['item', 'category'], categorised) }}
            from members
            where {{ category_columns | join(' is not null or ') }} is not null
        ) as stacked
        where category is not null
        group by item, category
    ) as c
    join variables as v on v.item = c.item
    where place <= 20
),
flagged {{ mlstrat.as_inlined() }} (
    select
        item, category, {{ 'cluster_id, ' if clustered else '' }}block, arm,
        case
            when not (is_founder or is_outcome) then 0
            when category = case item{% for row in categorised %} when {{ row[0] }} then {{ row[1] }}{% endfor %} end then 1 - share
            else -share
        end as flag
    from members
    cross join (select * from categories where share < 1) as c
),
{{ mlstrat.shuffled_difference_steps('of_categories', 'flagged', ['item', 'category'], [{'item': 'item', 'category': 'category', 'column': 'flag'}], clustered) }},
{% endif %}
differences {{ mlstrat.as_materialized() }} (
    select family, d.item, category, arm, statistic, difference / scale * people / measured as difference, std_error / scale * people / measured as std_error
    from (
        {% if measures | length > 0 %}
        select d.*, 1 as scale
        from of_numbers as d
        join variables as v on v.item = d.item and v.numbers > 0
        {% endif %}
        {{ 'union all' if measures | length > 0 and categorised | length > 0 else '' }}
        {% if categorised | length > 0 %}
        select d.*, case when is_outcome then 1 else sqrt(share * (1 - share)) end as scale
        from of_categories as d
        join categories as c on c.item = d.item and c.category = d.category
        {% endif %}
    ) as d
    join variables as v on v.item = d.item
)
{%- endmacro %}
