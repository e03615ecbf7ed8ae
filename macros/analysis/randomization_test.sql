{# Fisher's test of no effect, with the interval for a constant one: see docs/randomization-test.md.

   It has three stages: prepare the units, sum the draws, read the answer from them. Python runs
   the first and last on their own, as the two macros below, around a compiled second stage. #}
{% macro randomization_test(data, unit=none, metrics=none, arm='arm', control='control', block='block', score=none, covariates=[], cluster=none, missing='error', statistic='studentized', alternative='two-sided', draws=9999, alpha=0.05, seed=0) %}
{% set study = mlstrat.study(unit, metrics, arm, control, block, score, covariates, cluster, missing) %}
{% set test = mlstrat.test_settings(statistic, alternative, draws, alpha, seed) %}
{% set query %}
with {{ mlstrat.test_unit_steps(data, study) }},
{{ mlstrat.draw_steps(study, test) }},
{{ mlstrat.inversion_steps(test) }},
{{ mlstrat.approximation_steps(test) }}
{{ mlstrat.test_results('(select * from inverted union all select * from approximated)', 'guard') }}
{% endset %}
{{ mlstrat.whole_query(query) }}
{% endmacro %}

{# The first stage: `test_units` in their fixed order, then one row of `tests` for each comparison
   and metric. Each kind of row is NULL in the other's columns. #}
{% macro randomization_units(data, unit, metrics, arm, control, block, score, covariates, cluster, missing) %}
{% set study = mlstrat.study(unit, metrics, arm, control, block, score, covariates, cluster, missing) %}
with {{ mlstrat.test_unit_steps(data, study) }}
select
    {% for outcome in mlstrat.test_outcomes(study) %}
    u.{{ outcome }},
    {% endfor %}
    u.place_in_block, u.treated, u.share,
    t.metric, t.metric_name, t.arm, t.is_exact, t.can_studentize, t.note,
    coalesce(u.comparison, t.comparison) as comparison
from test_units as u
full join tests as t on false
order by t.metric asc nulls first, comparison asc, u.first_id asc, u.place_in_block asc
{% endmacro %}

{# The last stage, on tables with the columns of the steps `tests` and `draws`. #}
{% macro randomization_summary(tests, draws, test) %}
with tests as (select * from {{ tests }} as t),
draws as (select * from {{ draws }} as t),
{{ mlstrat.inversion_steps(test) }}
{{ mlstrat.test_results('inverted', 'draw_guard') }}
{% endmacro %}

{% macro test_settings(statistic, alternative, draws, alpha, seed) %}
    {{ return({
        'statistic': mlstrat.one_of('statistic', statistic, ['studentized', 'difference']),
        'alternative': mlstrat.one_of('alternative', alternative, ['two-sided', 'greater', 'less']),
        'draws': mlstrat.whole_number('draws', draws, 1, 1000000),
        'alpha': mlstrat.level(alpha),
        'seed': mlstrat.seed_prefix(seed)
    }) }}
{% endmacro %}

{% macro test_results(answers, guard) %}
select
    t.metric_name as metric,
    t.arm,
    a.effect,
    a.ci_lower,
    a.ci_upper,
    a.p_value,
    cast(a.draws as bigint) as draws,
    t.is_exact as exact,
    concat_ws(' ', a.note, t.note) as notes
from {{ answers }} as a
join tests as t on t.comparison = a.comparison and t.metric = a.metric
where {{ mlstrat.passed(guard) }}
order by t.metric, t.comparison
{%- endmacro %}
