{# What charts and reports show of a table, summed where it lives. #}

{# The mean outcome in each arm, in up to `bins` quantiles of the score. Ties stay together. #}
{% macro score_bins(data, score, outcome, arm, missing, bins) %}
{% set y = mlstrat.number('outcome') %}
{% set y = 'coalesce(' ~ y ~ ', 0)' if mlstrat.one_of('missing', missing, ['error', 'zero', 'attrition']) == 'zero' else y %}
{% set rules = mlstrat.score_rules('score', score) + (mlstrat.outcome_rules('outcome', outcome) if missing == 'error' else mlstrat.number_rules('outcome', outcome)) %}
{% set fault %}
    select case {% for rule in rules %}when bool_or({{ rule.condition }}) then {{ mlstrat.literal(rule.problem ~ ' in some rows. ' ~ rule.fix) }} {% endfor %}end as message
    from input
{% endset %}
with input as (
    select
        t.{{ mlstrat.quote(score) }} as score,
        t.{{ mlstrat.quote(outcome) }} as outcome,
        {{ mlstrat.text("''") if arm is none else mlstrat.label('t.' ~ mlstrat.quote(arm)) }} as arm
    from {{ data }} as t
),
{{ mlstrat.guard_step('guard', [mlstrat.no_rows_fault(), 'select message from (' ~ fault ~ ') as judged where message is not null']) }},
binned as (
    select arm, score, y, least(floor(percent_rank() over (order by score) * {{ bins }}), {{ bins - 1 }}) as bin
    from (select arm, {{ mlstrat.number('score') }} as score, {{ y }} as y from input where {{ mlstrat.passed('guard') }} {{ mlstrat.computed_once() }}) as numbers
)
select arm, avg(score) as score, avg(y) as outcome, stddev_samp(y) / sqrt(nullif(count(y), 0)) as std_error
from binned
group by arm, bin
having count(y) > 0 and {{ mlstrat.passed('guard') }}
order by bin
{% endmacro %}

{# Each arm's rows, what was randomized to it, and the blocks that it is in. #}
{% macro arm_sizes(data, arm, block, cluster) %}
select arm, count(*) as people, {{ 'count(*)' if cluster is none else 'count(distinct cluster_id)' }} as units, count(distinct block) as blocks
from (
    select
        {{ mlstrat.label('t.' ~ mlstrat.quote(arm)) }} as arm,
        {{ '1' if cluster is none else 't.' ~ mlstrat.quote(cluster) }} as cluster_id,
        {{ '1' if block is none else 't.' ~ mlstrat.quote(block) }} as block
    from {{ data }} as t
) as labelled
where arm is not null
group by arm
order by people desc
limit 100
{% endmacro %}

{# For each of the `others`, the rows in which its number is not that of `column`. #}
{% macro differences_from(data, column, others) %}
select
    {% for name in others %}
    count(*) - count(case when {{ mlstrat.number('t.' ~ mlstrat.quote(name)) }} = {{ mlstrat.number('t.' ~ mlstrat.quote(column)) }} then 1 end) as other{{ loop.index }}{{ '' if loop.last else ',' }}
    {% endfor %}
from {{ data }} as t
{% endmacro %}
