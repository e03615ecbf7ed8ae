{# Lin's estimator, from `source` to `adjusted` and `fit_notes` as cuped_steps writes them.

   Each arm has its own regression, and the two are compared at their units' mean covariates. That
   equals taking out one blend of their slopes, in which each arm's weight is the other's share. #}
{% macro lin_steps(source, study, carried, estimand) %}
{% set columns = study.predictors + study.outcomes %}
{% set discount = 'sqrt(1 - leverage_' if estimand == 'sample' else '(1 - leverage_' %}
arm_means {{ mlstrat.as_materialized() }} (
    select
        {% for column in columns %}
        avg({{ column }}) as {{ column }}_mean,
        {% endfor %}
        {% for column in study.predictors %}
        sum(sum({{ column }})) over (partition by comparison) / sum(count(*)) over (partition by comparison) as {{ column }}_centre,
        {% endfor %}
        {{ mlstrat.double('count(*)') }} as units,
        1 - {{ mlstrat.double('count(*)') }} / sum(count(*)) over (partition by comparison) as blend_weight,
        2 * comparison + treated as regression,
        comparison as arm_comparison
    from {{ source }}
    group by comparison, treated
),
{# To the regression, each arm is a comparison of its own. #}
deviations {{ mlstrat.as_materialized() }} (
    select
        {% for column in columns %}
        {{ column }} - {{ column }}_mean as d_{{ column }},
        {{ column }}{{ ' - ' ~ column ~ '_centre' if column in study.predictors else '' }} as {{ column }},
        {% endfor %}
        1 as weight, 1 / units as contrast, regression as comparison, arm_comparison, {{ carried }}
    from {{ source }} as u
    {{ mlstrat.look_up('arm_means', 'arm_means') }} on regression = 2 * u.comparison + u.treated
),
{{ mlstrat.regression_steps(study, ['y'], false) }},
{% set rows = [] %}
{% for fit in study.fits %}
    {% set f = loop.index %}
    {% set used = mlstrat.columns_used(fit, f) %}
    {% for metric in fit.metrics %}
        {% do rows.append([metric | string, 'sum(' ~ used ~ ')', '1', 'max(' ~ mlstrat.left_out_note(fit, f, 'an arm') ~ ')', 'min(case when ' ~ used ~ ' > 0 and units < ' ~ mlstrat.fewest_in_arm(used) ~ ' then units end)']) %}
    {% endfor %}
{% endfor %}
fit_notes {{ mlstrat.as_materialized() }} (
    select
        arm_comparison as comparison,
{{ mlstrat.stack(['metric', 'columns_used', 'fit_cost', 'note', 'too_few'], rows) }}
    from slopes
    join arm_means on regression = slopes.comparison
    group by arm_comparison
),
{{ mlstrat.guard_step('fit_guard', [mlstrat.small_arm_fault()]) }},
blends as (
    select
        {% for fit in study.fits %}
        {% for outcome in mlstrat.fit_outcomes(fit, ['y']) %}
        {% for column in fit.columns %}
        sum(blend_weight * slope_{{ column }}_{{ outcome }}) as blend_{{ column }}_{{ outcome }},
        {% endfor %}
        {% endfor %}
        {% endfor %}
        arm_comparison as blended
    from slopes
    join arm_means on regression = slopes.comparison
    group by arm_comparison
),
{# `pull` is a unit's weight in its arm's prediction at the centre. #}
arm_residuals {{ mlstrat.as_materialized() }} (
    select
        {% for fit in study.fits %}
        {% set f = loop.index %}
        least(0.99, contrast + {{ mlstrat.quadratic_form(fit, f) }}) as leverage_{{ f }},
        contrast{% for column in fit.columns %} - tilt_{{ f }}_{{ loop.index }} * d_{{ column }}{% endfor %} as pull_{{ f }},
        {% for outcome in mlstrat.fit_outcomes(fit, ['y']) %}
        {{ outcome }},
        {{ outcome }} - {{ mlstrat.fitted(fit, outcome, '', 'blend') }} as r_{{ outcome }},
        d_{{ outcome }} - {{ mlstrat.fitted(fit, outcome, 'd_', 'slope') }} as u_{{ outcome }},
        {% endfor %}
        {% endfor %}
        deviations.comparison as regression, arm_comparison as comparison, {{ carried }}
    from deviations
    {{ mlstrat.look_up('slopes', 'slopes') }} on slopes.comparison = deviations.comparison
    {{ mlstrat.look_up('blends', 'blends') }} on blended = arm_comparison
    where {{ mlstrat.passed('fit_guard') }}
),
{# Scaled so, an arm's residuals have the robust variance of its prediction: HC2, or by default HC3. #}
residual_scales as (
    select
        {% for fit in study.fits %}
        {% set f = loop.index %}
        {% for outcome in mlstrat.fit_outcomes(fit, ['y']) %}
        coalesce(sqrt(count(*) * sum(power(pull_{{ f }} * u_{{ outcome }} / {{ discount }}{{ f }}), 2)) / nullif(var_samp(u_{{ outcome }}), 0)), 1) as {{ outcome }}_scale,
        {% endfor %}
        {% endfor %}
        regression as scaled
    from arm_residuals
    group by regression
),
adjusted as (
    select
        {% for outcome in study.outcomes %}
        {{ outcome }}, r_{{ outcome }}, {{ mlstrat.own_arm_error('r_' ~ outcome, 'u_' ~ outcome, outcome ~ '_scale', estimand) }} as e_{{ outcome }},
        {% endfor %}
        comparison, {{ carried }}
    from arm_residuals
    {{ mlstrat.look_up('residual_scales', 'residual_scales') }} on scaled = regression
)
{%- endmacro %}

{# The column whose spread gives the variance, where each arm has its own fit. What the blend
   leaves beyond the arm's own `residual` is the effect's spread. Only the textbook variance, of
   the enrolled units without blocks, may leave that out. #}
{% macro own_arm_error(blended, residual, scale, estimand) -%}
{{ residual }} * {{ scale }} + {{ 'case when (select blocks from totals) > 1 then 1 else 0 end * ' if estimand == 'sample' else '' }}({{ blended }} - {{ residual }})
{%- endmacro %}

{# The units that an arm needs to fit this many slopes. #}
{% macro fewest_in_arm(slopes) %}(2 + 5 * {{ slopes }}){% endmacro %}

{% macro small_arm_fault() %}
    select
        'The method lin fits each arm on its own, which takes two units and five more for each covariate, and an arm has '
            || {{ mlstrat.with_commas('too_few') }} || '. Use fewer covariates, or the method cuped.' as message
    from fit_notes
    where too_few is not null
{%- endmacro %}
