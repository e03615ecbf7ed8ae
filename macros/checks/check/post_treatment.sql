{# Whether each predictor seems to have been measured after treatment began. There are two signs:
   it differs between arms whose counts show no lost rows, or it is NULL wherever a metric is, as
   a column that came through the outcomes' join would be. #}
{% macro check_post_treatment_findings(checked) %}
{% set looks_for_joins = checked.outcomes | length > 0 and not checked.is_stored %}
{% set status %}
case
            {% if looks_for_joins %}
            when log_chance < ln({{ checked.alpha }}) then 'fail'
            {% endif %}
            when p_value * tests < {{ checked.alpha }} then case when is_intact then 'fail' else 'warn' end
            {% if looks_for_joins %}
            when log_chance is not null then 'warn'
            {% endif %}
            when p_value is null then 'skipped'
            else 'pass'
        end
{%- endset %}
{% set detail %}
name || case
            {% if looks_for_joins %}
            when log_chance is not null then ' is NULL wherever ' || metric || ' is, so it seems to have come with the outcomes. Take it from the cohort; if it is from there, fill in its NULLs.'
            {% endif %}
            when p_value * tests < {{ checked.alpha }} then case
                when is_intact then ' differs between the arms, though no rows seem lost. If they were randomized, treatment has affected it, and adjusting for it would bias the effect.'
                else ' differs between the arms. Mend the rows and counts first: if it still does, treatment has affected it.'
            end
            when p_value is null then ' cannot be compared between arms.'
            else ' shows no sign of being affected by treatment.'
        end
{%- endset %}
    select
{{ mlstrat.check_finding('post_treatment', status, 'case when log_chance is null then p_value end' if looks_for_joins else 'p_value', detail, 'v.item', 'name', 'null', 'null', 'null') }}
    from variables as v
    left join (select item, min(p_value) as p_value, max(tests) as tests from verdicts group by item) as d on d.item = v.item
    {% if looks_for_joins %}
    left join ({{ mlstrat.check_shared_nulls(checked) }}) as j on j.item = v.item
    {% endif %}
    cross join (select count(*) = 0 as is_intact from design_findings where status = 'fail') as design
    where v.family = 'balance'
{%- endmacro %}

{# Each predictor that is NULL wherever some `metric` is, and the log of the chance of that if its
   NULLs had nothing to do with the metric's. #}
{% macro check_shared_nulls(checked) %}
{% set outcomes = [] %}
{% for y in checked.outcomes %}{% do outcomes.append([y.item | string, y.column ~ '_category']) %}{% endfor %}
{% set predictors = [] %}
{% for x in checked.predictors %}{% do predictors.append([x.item | string, x.column]) %}{% endfor %}
        select item, metric, log_chance
        from (
            select
                pairs.item, y.name as metric,
                absent * ln(c.share) + ln({{ checked.outcomes | length * checked.predictors | length }}) as log_chance,
                row_number() over (partition by pairs.item order by absent desc, outcome) as place
            from (
                select
                    outcome, absent,
{{ mlstrat.stack(['item', 'also_absent'], predictors) }}
                from (
                    select
                        {% for x in checked.predictors %}
                        count(case when {{ x.column }}_category = ' is NULL' then 1 end) as {{ x.column }},
                        {% endfor %}
                        outcome, count(*) as absent
                    from (
                        select
                            *,
{{ mlstrat.stack(['outcome', 'outcome_category'], outcomes) }}
                        from members
                        where is_founder and (false{% for row in outcomes %} or {{ row[1] }} is not null{% endfor %})
                    ) as stacked
                    where outcome_category is not null
                    group by outcome
                ) as of_outcomes
            ) as pairs
            join categories as c on c.item = pairs.item and c.category = ' is NULL'
            join variables as y on y.item = pairs.outcome
            where also_absent = absent
        ) as ranked
        where place = 1
{%- endmacro %}
