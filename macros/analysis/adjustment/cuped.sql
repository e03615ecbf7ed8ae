{# From `source` to `adjusted`, which has three columns for each outcome: itself, r_<outcome>
   with the covariates taken out, and e_<outcome>, whose spread gives the variance. `fit_notes`
   has, for each comparison and metric, what the fit cost.

   The slopes minimise the design's own variance, so they learn nothing from the differences
   between blocks that blocking has already removed. #}
{% macro cuped_steps(source, study, carried, estimand) %}
{% set columns = study.predictors + study.outcomes %}
{% set score_only = study.covariates | length == 0 %}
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
    join fit_plan on fit_plan.comparison = scored.comparison{{ ' and uses_score = 1' if score_only else '' }}
),
cell_means {{ mlstrat.as_materialized() }} (
    select
        {% for column in columns %}
        avg({{ 'r_' if column in study.outcomes else '' }}{{ column }}) as {{ column }},
        {% endfor %}
        comparison, treated, block
    from fit_rows
    group by comparison, treated, block
),
cells {{ mlstrat.as_inlined() }} (
    select c.*, b.share, b.n1, b.n0, b.is_small, b.between_weight, b.centre_weight, case when c.treated = 1 then b.n1 else b.n0 end as n
    from cell_means as c
    join block_weights as b on b.comparison = c.comparison and b.block = c.block
),
centres as (
    select
        {% for column in columns %}
        sum((2 * treated - 1) * centre_weight * {{ column }}) as {{ column }},
        {% endfor %}
        comparison
    from cells
    group by comparison
),
{# A unit deviates from its cell's mean. A small block's difference deviates from the centre,
   and its treated units stand for it. #}
cell_offsets as (
    select
        {% for column in columns %}
        case when c.is_small then c.treated * (control.{{ column }} + centres.{{ column }} - c.{{ column }}) else c.{{ column }} end as {{ column }}_offset,
        {% endfor %}
        case when c.is_small then 0 else 1 end as own_part,
        case
            when c.is_small then c.treated * c.between_weight / c.n
            when p.pools_arms then c.share * c.share * (1 / c.n1 + 1 / c.n0) / (c.n1 + c.n0 - 2)
            else c.share * c.share / (c.n * (c.n - 1))
        end as weight,
        case when c.is_small then c.n else c.n / (c.n - 1) end as leverage_scale,
        (2 * c.treated - 1) * c.share / c.n as contrast,
        c.comparison, c.treated, c.block
    from cells as c
    join fit_plan as p on p.comparison = c.comparison
    join centres on centres.comparison = c.comparison
    left join (select * from cells where is_small and treated = 0) as control on control.comparison = c.comparison and control.block = c.block
),
deviations {{ mlstrat.as_materialized() }} (
    select
        {% for column in columns %}
        own_part * {{ 'r_' if column in study.outcomes else '' }}{{ column }} - {{ column }}_offset as d_{{ column }},
        {% endfor %}
        weight, leverage_scale, contrast, u.*
    from fit_rows as u
    join cell_offsets as c on c.comparison = u.comparison and c.treated = u.treated and c.block = u.block
),
{{ mlstrat.regression_steps(study, ['y']) }},
{{ mlstrat.fit_notes_step(study, estimand) }},
{{ mlstrat.guard_step('fit_guard', [mlstrat.overfit_fault()]) }},
{# A unit far out in a covariate bends the slope towards itself and hides its own residual. The
   default therefore takes the variance from leave-one-out residuals. #}
leveraged as (
    select
        {% for fit in study.fits %}
        least(0.99, weight * leverage_scale * {{ mlstrat.quadratic_form(fit, loop.index) if estimand == 'population' else '0' }}) as leverage_{{ loop.index }},
        {% for outcome in mlstrat.fit_outcomes(fit, ['y']) %}
        {{ outcome }},
        r_{{ outcome }} - {{ mlstrat.fitted(fit, outcome, '', 'slope') }} as r_{{ outcome }},
        d_{{ outcome }} - {{ mlstrat.fitted(fit, outcome, 'd_', 'slope') }} as d_{{ outcome }},
        {% endfor %}
        {% endfor %}
        deviations.comparison, {{ carried }}
    from deviations
    join slopes on slopes.comparison = deviations.comparison
    where {{ mlstrat.passed('fit_guard') }}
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
    {% if score_only %}
    union all
    select
        {% for outcome in study.outcomes %}
        {{ outcome }}, r_{{ outcome }}, r_{{ outcome }},
        {% endfor %}
        scored.comparison, {{ carried }}
    from scored
    join fit_plan on fit_plan.comparison = scored.comparison and uses_score = 0
    {% endif %}
)
{%- endmacro %}

{# The same steps where there is nothing to adjust for. #}
{% macro unadjusted_steps(source, study, carried) %}
fit_notes as (
    select comparison, 0 as metric, 0 as columns_used, 1 as fit_cost, {{ mlstrat.text('null') }} as note
    from comparisons
    where false
),
adjusted as (
    select
        {% for outcome in study.outcomes %}
        {{ outcome }}, {{ outcome }} as r_{{ outcome }}, {{ outcome }} as e_{{ outcome }},
        {% endfor %}
        comparison, {{ carried }}
    from {{ source }}
)
{%- endmacro %}

{# Fitted residuals are too small by (df - q) / df, and leave-one-out ones too large. #}
{% macro fit_notes_step(study, estimand) %}
{% set rows = [] %}
{% for fit in study.fits %}
    {% set f = loop.index %}
    {% set used = mlstrat.columns_used(fit, f) %}
    {% set cost = '(df + imbalance_' ~ f ~ ') / nullif(df ' ~ ('+ ' if estimand == 'population' else '- ') ~ used ~ ', 0)' %}
    {% for metric in fit.metrics %}
        {% do rows.append([metric | string, used, cost, mlstrat.left_out_note(fit, f, 'blocks')]) %}
    {% endfor %}
{% endfor %}
fit_notes {{ mlstrat.as_materialized() }} (
    select
        slopes.comparison, df,
{{ mlstrat.stack(['metric', 'columns_used', 'fit_cost', 'note'], rows) }}
    from slopes
    join comparisons on comparisons.comparison = slopes.comparison
)
{%- endmacro %}

{% macro overfit_fault() %}
    select
        'Too many covariates for this sample: ' || {{ mlstrat.with_commas('columns_used') }} || ' need ' || {{ mlstrat.with_commas('10 * columns_used') }}
            || ' degrees of freedom, and the design has ' || {{ mlstrat.with_commas('df') }}
            || '. Use fewer, or the method cross_estimation from Python.' as message
    from fit_notes
    where df < 10 * columns_used
{%- endmacro %}
