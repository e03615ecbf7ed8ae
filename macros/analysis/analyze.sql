{# The effect of each arm on each metric, against the control: see docs/analyze.md. #}
{% macro analyze(data, unit=none, metrics=[], arm='arm', control='control', block='block', score=none, covariates=[], method='auto', cluster=none, missing='error', estimand='population', alpha=0.05, seed=0, ratios=none, cap=none, exposed=none, received=none, by=[], score_quantiles=none, correction=none, anytime=false, planned_units=none, learner=none) %}
{% set query = mlstrat.analyze_learned(data, none, unit, metrics, arm, control, block, score, covariates, method, cluster, missing, estimand, alpha, seed, ratios, cap, exposed, received, by, score_quantiles, correction, anytime, planned_units, learner) %}
{{ mlstrat.whole_query(query) }}
{% endmacro %}

{# The same, with whatever Python has `learned`: see learned/predictions.sql. #}
{% macro analyze_learned(data, learned, unit, metrics, arm, control, block, score, covariates, method, cluster, missing, estimand, alpha, seed, ratios, cap, exposed, received, by, score_quantiles, correction, anytime, planned_units, learner) %}
{% set options = mlstrat.analysis_options(method, estimand, alpha, seed, correction, anytime, planned_units, learner, learned) %}
{% set adjusts = options.method != 'difference' and not mlstrat.has_predictions(learned) %}
{% set readouts = mlstrat.readouts(exposed, received, by, score_quantiles, score) %}
{% set study = mlstrat.study(unit, metrics, arm, control, block, score, covariates, cluster, missing, ratios, cap, readouts, learned, adjusts) %}
{% if options.method in ['cuped', 'lin'] and study.sources | length == 0 %}
    {% do mlstrat.refuse('The method ' ~ options.method ~ ' has nothing to adjust for. Give covariates or a score.') %}
{% endif %}
{% set totals = mlstrat.unit_totals(study, false) %}
{% set measures = mlstrat.measures(study, totals) %}
{% set units = 'linearised' if study.is_linearised else 'compared' %}
{% set is_cuped = study.sources | length > 0 and options.method != 'lin' %}
{% set from_moments = is_cuped and mlstrat.fits_from_moments(study) %}
{% set is_adjusted = study.sources | length > 0 or mlstrat.has_predictions(learned) or study.is_linearised %}
with {{ mlstrat.experiment_steps(data, study, totals.summed) }},
{{ mlstrat.shape_steps() }},
{% if study.is_linearised %}
{{ mlstrat.weighted_step('weighted', 'compared') }},
{{ mlstrat.linearise_steps(study, totals, 'weighted', ['comparison', 'treated']) }},
{% endif %}
{% if mlstrat.has_predictions(learned) %}
{{ mlstrat.prediction_steps(units, study, totals.carried, options.estimand) }},
{% elif options.method == 'lin' %}
{{ mlstrat.lin_steps(units, study, totals.carried, options.estimand) }},
{% elif is_cuped %}
{{ mlstrat.cuped_steps(units, study, totals.carried, options.estimand, from_moments) }},
{% else %}
{{ mlstrat.unadjusted_steps(units, study, totals.carried) }},
{% endif %}
{{ mlstrat.measure_steps(study, measures, options.estimand) }},
{{ mlstrat.moment_steps('unit_moments' if from_moments else 'shape_moments', study, mlstrat.measure_numbers(study, measures), is_adjusted) }},
{% if from_moments %}
{{ mlstrat.routed_moments_step() }},
{% endif %}
{{ mlstrat.blocked_difference_steps(study, options) }},
{% if options.estimand == 'population' or readouts.has_segments %}
{{ mlstrat.stretch_steps(units, study, totals) }},
{% endif %}
{{ mlstrat.significance_steps(readouts.has_segments, options) }},
{{ mlstrat.analysis_results(study, options) }}
{% endmacro %}

{# The arguments that say how to estimate, checked and completed. #}
{% macro analysis_options(method, estimand, alpha, seed, correction, anytime, planned_units, learner, learned) %}
    {% do mlstrat.seed_prefix(seed) %}
    {% set in_python = ['lasso', 'lasso_ols', 'cross_estimation', 'mlrate'] %}
    {% set method = mlstrat.one_of('method', method, ['auto', 'difference', 'cuped', 'lin'] + in_python) %}
    {% if learned is none and method in in_python %}
        {% do mlstrat.refuse('The method ' ~ method ~ ' fits a model, so it needs Python or the command. In SQL, use cuped.') %}
    {% elif learner is not none and method not in ['cross_estimation', 'mlrate'] %}
        {% do mlstrat.refuse('learner is for the methods cross_estimation and mlrate. Choose one of them, or leave it out.') %}
    {% endif %}
    {% set anytime = mlstrat.one_of('anytime', mlstrat.as_text(anytime), ['true', 'false']) == 'true' %}
    {% if planned_units is not none and not anytime %}
        {% do mlstrat.refuse('planned_units tunes anytime-valid intervals. Set anytime to true, or leave it out.') %}
    {% endif %}
    {% if correction | string == 'westfall_young' %}
        {% do mlstrat.refuse('The correction westfall_young needs draws. Use randomization_test, or the correction holm.') %}
    {% endif %}
    {{ return({
        'method': method,
        'estimand': mlstrat.one_of('estimand', estimand, ['population', 'sample']),
        'alpha': mlstrat.level(alpha),
        'correction': none if correction is none else mlstrat.one_of('correction', correction, ['holm', 'benjamini_hochberg']),
        'anytime': anytime,
        'planned_units': 1000 if planned_units is none else mlstrat.whole_number('planned_units', planned_units, 10, 1000000000000)
    }) }}
{% endmacro %}
