{# The effect of each arm on each metric, against the control: see docs/analyze.md. #}
{% macro analyze(data, unit=none, metrics=none, arm='arm', control='control', block='block', score=none, covariates=[], method='auto', cluster=none, missing='error', estimand='population', alpha=0.05, seed=0) %}
{% do mlstrat.seed_prefix(seed) %}
{% set method = mlstrat.one_of('method', method, ['auto', 'difference', 'cuped']) %}
{% set estimand = mlstrat.one_of('estimand', estimand, ['population', 'sample']) %}
{% set given = mlstrat.study(unit, metrics, arm, control, block, score, covariates, cluster, missing) %}
{% set study = mlstrat.without_adjustment(given) if method == 'difference' else given %}
{% if method == 'cuped' and study.predictors | length == 0 %}
    {% do mlstrat.refuse('The method cuped has nothing to adjust for. Give covariates or a score.') %}
{% endif %}
{% set query %}
with {{ mlstrat.experiment_steps(data, study) }},
{{ mlstrat.block_weight_steps() }},
{% if study.cluster is not none %}
weighted_clusters as (
    select c.*, b.share / case when c.treated = 1 then b.n1 else b.n0 end as weight
    from compared as c
    join block_counts as b on b.comparison = c.comparison and b.block = c.block
),
{{ mlstrat.per_person_step('per_person', 'weighted_clusters', study.outcomes + study.predictors, 'comparison, treated', 'weight') }},
{% endif %}
{# A slope needs ten degrees of freedom. In a single block, CUPED fits the score's. #}
{{ mlstrat.score_steps('compared' if study.cluster is none else 'per_person', study, study.outcomes, 'comparison, treated', 'sum(units) >= 12 and (select blocks from totals) > 1') }},
{{ mlstrat.cuped_steps(study, estimand) if study.predictors | length > 0 else mlstrat.unadjusted_steps(study) }},
{{ mlstrat.blocked_difference_steps(study, estimand) }},
{{ mlstrat.student_t_steps('tails', '(select *, effect / std_error as t from estimates) as ratios', ['comparison', 'metric'], mlstrat.level(alpha)) }},
{{ mlstrat.lift_steps() }}
select
    {{ mlstrat.metric_name('e.metric', study) }} as metric,
    arms.arm,
    e.effect,
    e.effect - tails.critical * e.std_error as ci_lower,
    e.effect + tails.critical * e.std_error as ci_upper,
    case when e.variance >= 0 and e.is_zero then 1 else tails.p_value end as p_value,
    e.std_error,
    case when e.std_error is not null then e.df end as df,
    e.effect / e.lift_base as lift,
    lift_ci_lower,
    lift_ci_upper,
    e.control_mean,
    arms.people as n,
    (select max(people) from arms where is_control) as n_control,
    e.blocks,
    case
        {% for fit in study.fits %}
        when e.metric in ({{ fit.metrics | join(', ') }}) then '{{ 'cuped' if fit.columns | length > 0 else 'difference' }}'
        {% endfor %}
    end as method,
    e.std_error * e.std_error / nullif(e.plain_variance, 0) as variance_ratio,
    concat_ws(
        ' ',
        case
            when e.variance is null then 'An arm has a single unit, so there is no standard error: use randomization_test.'
            when e.std_error is null then 'The metric does not vary within the arms, so there is no standard error: use randomization_test.'
        end,
        case
            when e.lift_base is null then 'The control mean is zero, so there is no lift.'
            when lift_ci_upper - lift_ci_lower = {{ mlstrat.infinity() }} then 'The metric is too noisy beside its mean to bound the lift.'
        end,
        {% if study.predictors | length < given.predictors | length %}
        'The method difference ignores the score and covariates.',
        {% endif %}
        {% if study.score is not none %}
        case when e.units < 12 then 'With fewer than 12 units the score is not used.' end,
        {% endif %}
        e.note
    ) as notes
from estimates as e
join arms on arms.comparison = e.comparison
left join tails on tails.comparison = e.comparison and tails.metric = e.metric
left join lift_limits as l on l.comparison = e.comparison and l.metric = e.metric
where {{ mlstrat.passed('guard') }}
order by e.metric, e.comparison
{% endset %}
{{ mlstrat.whole_query(query) }}
{% endmacro %}
