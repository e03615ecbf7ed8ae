{# Fisher's test of no effect, with the interval for a constant one: see docs/randomization-test.md.

   It has four stages: prepare the units, sum the draws, read each answer from them, and report.
   Python runs the others on their own, as the three macros below, around a compiled second stage. #}
{% macro randomization_test(data, unit=none, metrics=[], arm='arm', control='control', block='block', score=none, covariates=[], cluster=none, missing='error', statistic='studentized', alternative='two-sided', draws=9999, alpha=0.05, seed=0, ratios=none, cap=none, correction=none) %}
{% set study = mlstrat.study(unit, metrics, arm, control, block, score, covariates, cluster, missing, ratios, cap, mlstrat.no_readouts(), none, true) %}
{% set test = mlstrat.test_settings(statistic, alternative, draws, alpha, seed, correction) %}
{% set query %}
with {{ mlstrat.test_unit_steps(data, study) }},
{{ mlstrat.draw_steps(study, test) }},
{{ mlstrat.inversion_steps(test) }},
{{ mlstrat.approximation_steps(test) }},
{{ mlstrat.answer_steps('(select * from inverted union all select * from approximated)', test) }}
{{ mlstrat.randomization_results('answers', test, mlstrat.passed('guard') ~ (' and ' ~ mlstrat.passed('size_guard') if study.is_linearised else '')) }}
{% endset %}
{{ mlstrat.whole_query(query) }}
{% endmacro %}

{# The first stage: `test_units` in their fixed order, then one row of `tests` for each comparison
   and metric. Each kind of row is NULL in the other's columns. #}
{% macro randomization_units(data, unit, metrics, arm, control, block, score, covariates, cluster, missing, cap, ratios=none) %}
{% set study = mlstrat.study(unit, metrics, arm, control, block, score, covariates, cluster, missing, ratios, cap, mlstrat.no_readouts(), none, true) %}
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

{# One `step` of the third stage, on tables with the columns of the steps `tests` and `draws`. #}
{% macro randomization_step(step, tests, draws, test) %}
with tests as (select * from {{ tests }} as t),
draws as (select * from {{ draws }} as t),
{{ mlstrat.inversion_steps(test) }},
{{ mlstrat.answer_steps('inverted', test) }}
select * from {{ step }} where {{ mlstrat.passed('draw_guard') }}
{% endmacro %}

{# The last stage, on a table with the columns of the step `answers`. #}
{% macro randomization_results(answers, test, condition) %}
select
    metric_name as metric, arm, effect, ci_lower, ci_upper, p_value,{{ '' if test.correction is none else ' p_adjusted,' }}
    cast(draws as bigint) as draws,
    is_exact as exact,
    notes
from {{ answers if test.correction is none else mlstrat.with_correction(answers, test.correction, 'family_p_value', 'comparison, family') }} as a
where {{ condition }}
order by a.metric, a.comparison
{%- endmacro %}

{% macro test_settings(statistic, alternative, draws, alpha, seed, correction) %}
    {{ return({
        'statistic': mlstrat.one_of('statistic', statistic, ['studentized', 'difference']),
        'alternative': mlstrat.one_of('alternative', alternative, ['two-sided', 'greater', 'less']),
        'draws': mlstrat.whole_number('draws', draws, 1, 1000000),
        'alpha': mlstrat.level(alpha),
        'seed': mlstrat.seed_prefix(seed),
        'correction': none if correction is none else mlstrat.one_of('correction', correction, ['holm', 'benjamini_hochberg', 'westfall_young']),
        'shares_draws': correction | string == 'westfall_young'
    }) }}
{% endmacro %}

{# `answers`: the rows of `source` with their names and notes. Metrics that Westfall and Young's
   correction has judged together are one `family`; without draws, each is its own. #}
{% macro answer_steps(source, test) %}
{% if test.shares_draws %}
{{ mlstrat.westfall_young_steps(test) }},
{% endif %}
answers as (
    select
        a.comparison, a.metric, t.metric_name, t.arm, a.effect, a.ci_lower, a.ci_upper, a.p_value, a.draws, t.is_exact,
        {% if test.shares_draws %}
        coalesce(s.p_value, a.p_value) as family_p_value,
        case when s.p_value is null then a.metric else 0 end as family,
        concat_ws(' ', a.note, case when s.p_value is null then 'Without draws, the correction is that of Holm.' end, t.note) as notes
        {% else %}
        a.p_value as family_p_value, a.metric as family, concat_ws(' ', a.note, t.note) as notes
        {% endif %}
    from {{ source }} as a
    join tests as t on t.comparison = a.comparison and t.metric = a.metric
    {% if test.shares_draws %}
    left join stepped_down as s on s.comparison = a.comparison and s.metric = a.metric
    {% endif %}
)
{%- endmacro %}
