{# From `source` to `adjusted`, which has three columns for each outcome: itself, r_<outcome>
   with the covariates taken out, and e_<outcome>, whose spread gives the variance. `fit_notes`
   has, for each comparison and metric, what the fit cost.

   The slopes minimise the design's own variance, so they learn nothing from the differences
   between blocks that blocking has already removed.

   The `route` is `by_unit` unless the same result can be had for less: `from_moments`, which leaves
   `adjusted` empty, or because there is only the score to take out. #}
{% macro cuped_steps(source, study, carried, estimand, from_moments) %}
{% set only_scored = study.covariates | length == 0 and not from_moments %}
{{ mlstrat.score_steps(source, study, ['y'], 'comparison, treated', '(select blocks from totals) > 1') }},
{# The score is a covariate only in a single block: within blocks its slope would be noise.

   With very unequal shares the variance rests on the small arm, and so would the slopes. Until
   that arm can carry them alone, both arms' units count alike. #}
fit_plan {{ mlstrat.as_materialized() }} (
    select
        comparison,
        case when blocks = 1 and df + 2 >= {{ mlstrat.fewest_for_score() }} then 1 else 0 end as uses_score,
        effective_df < least(large_df / 2, 1000) as pools_arms
    from comparisons
    cross join totals
),
{# A unit's weight in the fit, by its arm. A small block's treated units stand for its difference,
   which weighs nothing where there is no other block to compare it with. #}
fit_shapes {{ mlstrat.as_materialized() }} (
    select
        {% for n in ['n1', 'n0'] %}
        case
            when is_small then {{ 'coalesce(between_weight, 0) / n1' if loop.first else '0' }}
            when pools_arms then share * share * (1 / n1 + 1 / n0) / (n1 + n0 - 2)
            else share * share / ({{ n }} * ({{ n }} - 1))
        end as {{ n }}_weight,
        {% endfor %}
        shapes.*
    from shapes
    join {{ mlstrat.few_rows('fit_plan') }} as p on p.comparison = shapes.comparison
),
fit_rows {{ mlstrat.as_inlined() }} (
    select
        {% for column in study.predictors %}
        {{ column ~ ' * uses_score as ' if column in study.scores else '' }}{{ column }},
        {% endfor %}
        {% for column in study.outcomes %}
        {{ column }}, r_{{ column }},
        {% endfor %}
        scored.comparison, {{ carried }}
    from scored
    {% if study.score is not none %}
    {{ mlstrat.look_up('fit_plan', 'fit_plan') }} on fit_plan.comparison = scored.comparison
    {% endif %}
),
{% if from_moments %}
{{ mlstrat.moment_fit_steps(study, estimand) }},
{{ mlstrat.deviation_steps(study, mlstrat.as_inlined()) }},
{% else %}
{% set columns = [] %}
{% for y in study.outcomes %}{% do columns.append(mlstrat.scored_outcome(study, y)) %}{% endfor %}
route {{ mlstrat.as_materialized() }} (
    select {{ 'max(uses_score) = 1 as by_unit from fit_plan' if only_scored else 'true as by_unit' }}
),
{{ mlstrat.cell_step('fit_cells', 'fit_rows where ' ~ mlstrat.by_unit(), study.predictors + columns, []) }},
{{ mlstrat.deviation_steps(study, mlstrat.as_materialized()) }},
{{ mlstrat.regression_steps(study, ['y'], false) }},
{{ mlstrat.leverage_step(study, estimand) }},
{% endif %}
{{ mlstrat.fit_notes_step(study) }},
{{ mlstrat.guard_step('fit_guard', [mlstrat.overfit_fault()]) }},
{# A unit far out in a covariate bends the slope towards itself and hides its own residual. The
   default therefore takes the variance from leave-one-out residuals. #}
leveraged as (
    select
        {% for fit in study.fits %}
        case when has_leverage_{{ loop.index }} then least(0.99, weight * leverage_scale * {{ mlstrat.quadratic_form(fit, loop.index) }}) else 0 end as leverage_{{ loop.index }},
        {% for outcome in mlstrat.fit_outcomes(fit, ['y']) %}
        {{ outcome }},
        r_{{ outcome }} - {{ mlstrat.fitted(fit, outcome, '', 'slope') }} as r_{{ outcome }},
        d_{{ outcome }} - {{ mlstrat.fitted(fit, outcome, 'd_', 'slope') }} as d_{{ outcome }},
        {% endfor %}
        {% endfor %}
        deviations.comparison, {{ carried }}
    from deviations
    {{ mlstrat.look_up('fits', 'fits') }} on fits.comparison = deviations.comparison
    where {{ mlstrat.passed('fit_guard') }}
    {{ mlstrat.computed_once() }}
),
adjusted as (
    select
        {% for fit in study.fits %}
        {% set f = loop.index %}
        {% for outcome in mlstrat.fit_outcomes(fit, ['y']) %}
        {{ outcome }}, r_{{ outcome }}, r_{{ outcome }} + d_{{ outcome }} * leverage_{{ f }} / (1 - leverage_{{ f }}) as e_{{ outcome }},
        {% endfor %}
        {% endfor %}
        comparison, {{ carried }}
    from leveraged
    {% if only_scored %}
    union all
    select
        {% for outcome in study.outcomes %}
        {{ outcome }}, r_{{ outcome }}, r_{{ outcome }},
        {% endfor %}
        scored.comparison, {{ carried }}
    from scored
    where not {{ mlstrat.by_unit() }}
    {% endif %}
)
{%- endmacro %}

{% macro by_unit() %}(select by_unit from route){% endmacro %}

{# The column of `fit_rows` that is fitted. Without blocks the score's step changes nothing. #}
{% macro scored_outcome(study, y) %}{{ return(y if study.score is none or study.block is none else 'r_' ~ y) }}{% endmacro %}
