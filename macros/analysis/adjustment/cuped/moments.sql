{# A fit of few covariates follows from the cells' covariances, and so from one pass over the units.
   Those of a wide fit would outgrow the units themselves, and clusters, ratios and the readouts need
   each unit's residual. #}
{% macro fits_from_moments(study) %}
    {% set widths = [] %}
    {% set covariances = [] %}
    {% for fit in study.fits %}
        {% set q = fit.columns | length %}
        {% do widths.append(q) %}
        {% do covariances.append(q * (q + 1) // 2 + (fit.metrics | length) * (q + 1) * (1 if study.score is none else 3)) %}
    {% endfor %}
    {{ return(
        not study.is_linearised and study.readouts.received is none and (study.covariates | length > 0 or study.block is none)
        and widths | max <= 5 and covariances | sum <= 240
    ) }}
{% endmacro %}

{# From `fit_rows` to `fit_cells`, `fits`, `route` and `fitted_moments`, with the columns of moment_steps. #}
{% macro moment_fit_steps(study, estimand) %}
{% set columns = [] %}
{% set products = [] %}
{% set others = [] %}
{% for fit in study.fits %}
    {% for x in fit.columns %}
        {% set i = loop.index %}
        {% for other in fit.columns %}
            {% if loop.index >= i %}{% do products.append({'a': x, 'b': other, 'name': other}) %}{% endif %}
        {% endfor %}
    {% endfor %}
    {% for y in mlstrat.fit_outcomes(fit, ['y']) %}
        {% set r = mlstrat.scored_outcome(study, y) %}
        {% do columns.extend([y] if r == y else [y, r]) %}
        {% do others.extend([mlstrat.pair(y, y), mlstrat.pair(r, y), mlstrat.pair(r, r)]) %}
        {% for x in fit.columns %}
            {% do products.append({'a': x, 'b': r, 'name': y}) %}
            {% do others.append(mlstrat.pair(x, y)) %}
        {% endfor %}
    {% endfor %}
{% endfor %}
{% set products = mlstrat.without_repeats(products) %}
{% for product in products %}{% do others.append(mlstrat.pair(product.a, product.b)) %}{% endfor %}
{% set pairs = mlstrat.without_repeats(others) %}
{{ mlstrat.cell_step('fit_cells', 'fit_rows', study.predictors + columns, pairs) }},
fit_moments {{ mlstrat.as_materialized() }} (
    select m.*, copies, share, is_small, centre_weight, n1_weight, n0_weight
    from (
        select
            {% for pair in pairs %}
            {% set name = pair.a ~ '_' ~ pair.b %}
            avg({{ mlstrat.within('t', pair.a, pair.b) }}) as within1_{{ name }},
            avg({{ mlstrat.within('c', pair.a, pair.b) }}) as within0_{{ name }},
            covar_pop({{ mlstrat.between_arms(pair.a) }}, {{ mlstrat.between_arms(pair.b) }}) as between_{{ name }},
            {% if pair.b in study.outcomes %}
            covar_pop({{ mlstrat.between_arms(pair.a) }}, c.{{ pair.b }}) as joint_{{ name }},
            {% endif %}
            {% endfor %}
            {% for y in study.outcomes %}
            avg(t.{{ y }}) as mean1_{{ y }}, avg(c.{{ y }}) as mean0_{{ y }}, var_pop(t.{{ y }}) as spread1_{{ y }}, var_pop(c.{{ y }}) as spread0_{{ y }},
            {% endfor %}
            {% for column in study.predictors + columns %}
            avg({{ mlstrat.between_arms(column) }}) as d_{{ column }},
            {% endfor %}
            {{ mlstrat.shape_of_cells() }}
{{ mlstrat.paired_cells('fit_cells', 'true') }}
        group by t.comparison, t.n, c.n, coalesce(all_treated, t.n)
    ) as m
    join fit_shapes as s on {{ mlstrat.same_shape('s', 'm') }}
),
shape_products as (
    select
        {% for product in products %}
        {% set name = product.a ~ '_' ~ product.b %}
        copies * case
            when is_small then n1 * n1_weight * (between_{{ name }} + {{ mlstrat.from_centre(product.a) }} * {{ mlstrat.from_centre(product.b) }})
            else n1_weight * (n1 - 1) * within1_{{ name }} + n0_weight * (n0 - 1) * within0_{{ name }}
        end as product_{{ product.a }}_{{ product.name }},
        {% endfor %}
        {% for x in study.predictors %}
        d_{{ x }} as {{ x }},
        {% endfor %}
        copies * (n1 * n1_weight + n0 * n0_weight) as weight, copies * share as contrast, comparison
    from fit_moments
),
{{ mlstrat.regression_steps(study, ['y'], true) }},
{{ mlstrat.leverage_step(study, estimand) }},
{% set rows = [] %}
{% for fit in study.fits %}
    {% set f = loop.index %}
    {% for metric in fit.metrics %}
        {% set y = 'y' ~ metric %}
        {% set r = mlstrat.scored_outcome(study, y) %}
        {% set difference = 'd_' ~ r ~ ' - ' ~ mlstrat.fitted(fit, y, 'd_', 'slope') %}
        {% set parts = [mlstrat.whole_spread(r)] %}
        {% for x in fit.columns %}{% do parts.append('power(slope_' ~ x ~ '_' ~ y ~ ', 2) * ' ~ mlstrat.whole_spread(x)) %}{% endfor %}
        {% do rows.append([
            metric | string, difference, difference, 'mean1_' ~ y, 'mean0_' ~ y,
            mlstrat.residual_variance('within1', fit, r, y), mlstrat.residual_variance('within0', fit, r, y),
            'within1_' ~ y ~ '_' ~ y, 'within0_' ~ y ~ '_' ~ y, mlstrat.residual_covariance('within0', fit, r, y, y),
            mlstrat.residual_variance('between', fit, r, y), mlstrat.residual_covariance('joint', fit, r, y, y), 'spread1_' ~ y, 'spread0_' ~ y,
            parts | join(' + '),
            'has_leverage_' ~ f
        ]) %}
    {% endfor %}
{% endfor %}
fitted_moments {{ mlstrat.as_materialized() }} (
    select
        m.comparison, n1, n0, units,
{{ mlstrat.stack(mlstrat.moment_names() + ['cancelled', 'has_leverage'], rows) }}
    from fit_moments as m
    join fits on fits.comparison = m.comparison
),
{# The units are read again if one may have leverage, or if the residuals' variance is so small
   beside the terms that `cancelled` in it that rounding matters. #}
route {{ mlstrat.as_materialized() }} (
    select bool_or(has_leverage or e_var1 + e_var0 + e_spread < 1e-5 * cancelled) as by_unit from fitted_moments
)
{%- endmacro %}

{# `shape_moments`, from `unit_moments` and `fitted_moments`. #}
{% macro routed_moments_step() %}
shape_moments as (
    select comparison, n1, n0, units, {{ mlstrat.moment_names() | join(', ') }} from unit_moments
    union all
    select comparison, n1, n0, units, {{ mlstrat.moment_names() | join(', ') }}
    from fitted_moments
    where not {{ mlstrat.by_unit() }} and {{ mlstrat.passed('fit_guard') }}
)
{%- endmacro %}

{% macro moment_names() %}
    {{ return(['metric', 'difference', 'e_difference', 'mean1', 'mean0', 'e_var1', 'e_var0', 'var1', 'var0', 'cov0', 'e_spread', 'joint_spread', 'spread1', 'spread0']) }}
{% endmacro %}

{% macro whole_spread(column) %}(within1_{{ column }}_{{ column }} + within0_{{ column }}_{{ column }} + between_{{ column }}_{{ column }}){% endmacro %}

{% macro from_centre(column) %}(d_{{ column }} - sum(copies * centre_weight * d_{{ column }}) over (partition by comparison)){% endmacro %}

{# One `kind` of covariance, between `other` and what the slopes of y leave of its column r. #}
{% macro residual_covariance(kind, fit, r, y, other) -%}
({{ kind }}_{{ r }}_{{ other }}{% for x in fit.columns %} - slope_{{ x }}_{{ y }} * {{ kind }}_{{ x }}_{{ other }}{% endfor %})
{%- endmacro %}

{% macro residual_variance(kind, fit, r, y) -%}
({{ kind }}_{{ r }}_{{ r }}
    {%- for x in fit.columns %}
        {%- set i = loop.index %} - slope_{{ x }}_{{ y }} * (2 * {{ kind }}_{{ x }}_{{ r }}
        {%- for other in fit.columns %}
            {%- if loop.index >= i %} - {{ '' if loop.index == i else '2 * ' }}slope_{{ other }}_{{ y }} * {{ kind }}_{{ x }}_{{ other }}{% endif %}
        {%- endfor %})
    {%- endfor %})
{%- endmacro %}
