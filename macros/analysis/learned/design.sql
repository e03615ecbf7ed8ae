{# The study that `analyze` would make of its arguments `a`, which it checks, with these covariates. #}
{% macro learned_study(a, covariates) %}
    {% do mlstrat.analysis_options(a.method, a.estimand, a.alpha, a.seed, a.correction, a.anytime, a.planned_units, a.learner, {}) %}
    {% set readouts = mlstrat.readouts(a.exposed, a.received, a.by, a.score_quantiles, a.score) %}
    {{ return(mlstrat.study(a.unit, a.metrics, a.arm, a.control, a.block, a.score, covariates, a.cluster, a.missing, a.ratios, a.cap, readouts, none, true)) }}
{% endmacro %}

{# Runs the guard. Then one row for each arm, with its size, and on each what the fits need to know
   of the outcomes: their caps, and each ratio's pooled value and mean denominator. #}
{% macro learned_design(data, study) %}
with {{ mlstrat.experiment_steps(data, study, mlstrat.unit_totals(study, false).summed) }}
select *
from (
    select distinct side as arm, cast(case when treated = 1 then n1 else n0 end as bigint) as units
    from arm_totals
    join arm_pairs on arm_pairs.arm_number = arm_totals.arm_number
) as sizes
cross join totals
{% if study.cap is not none %}
cross join caps
{% endif %}
{% if study.ratios | length > 0 %}
cross join (
    select
        {% for m in study.ratios %}
        {% set seen = 'case when ' ~ ('o' ~ m ~ ' = 1' if study.missing == 'attrition' else 'true') %}
        avg({{ seen }} then y{{ m }} end) as y{{ m }}_mean, avg({{ seen }} then w{{ m }} end) as w{{ m }}_mean{{ '' if loop.last else ',' }}
        {% endfor %}
    from members
    where {{ mlstrat.passed('guard') }}
) as pooled
{% endif %}
where {{ mlstrat.passed('guard') }}
{% endmacro %}

{% macro learned_row_count(data) %}select count(*) as people from {{ data }} as t{% endmacro %}

{# The `columns` of the rows beside their `predictions`, whether each is of its cluster's first wave,
   and a zero for metrics that have no prediction. #}
{% macro learned_rows(layout, columns, predictions) %}
select
    {% for name in columns %}
    t.{{ mlstrat.quote(name) }},
    {% endfor %}
    {% for prediction in predictions %}
    {% set alias = 'p' ~ loop.index %}
    {% for column in prediction.columns %}
    {{ alias }}.{{ column }},
    {% endfor %}
    {% endfor %}
    {{ layout.founder }} as mlstrat_is_founder,
    0 as mlstrat_zero
from {{ layout.rows }} as t
{% for prediction in predictions %}
join {{ prediction.table }} as p{{ loop.index }} on p{{ loop.index }}.id = t.{{ mlstrat.quote(prediction.key) }}
{% endfor %}
{% endmacro %}
