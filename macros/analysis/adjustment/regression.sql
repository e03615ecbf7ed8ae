{# Weighted least squares for every fit and comparison at once.

   Reads `deviations`: `weight`, `contrast` (a unit's weight in the effect), each predictor, and
   the centred d_<predictor> and d_<outcome>. With `from_moments` it reads `shape_products`, whose
   rows are many units, with product_<a>_<b> for those. `prefixes` say which outcomes each metric has.
   Writes `slopes`, one row for each comparison. For fit f:

     slope_<predictor>_<outcome>
     inverse_f_i_j    the inverse of the cross-products, zero for a column that was left out
     tilt_f_i         that inverse times the differences between the arms
     imbalance_f      the squared Mahalanobis distance between the arms #}
{% macro regression_steps(study, prefixes, from_moments) %}
{% set entries = [] %}
{% set results = [] %}
{% set widths = [] %}
{% for fit in study.fits %}
    {% set f = loop.index %}
    {% set width = fit.columns | length %}
    {% set outcomes = mlstrat.fit_outcomes(fit, prefixes) %}
    {% do widths.append(width) %}
    {# Row and column 0 hold the differences between the arms; the outcomes follow the predictors. #}
    {% do entries.append([f | string, '0', '0', '0']) %}
    {% do results.append({'name': 'imbalance_' ~ f, 'sign': '-', 'f': f, 'i': 0, 'j': 0}) %}
    {% for row in fit.columns %}
        {% set i = loop.index %}
        {% do entries.append([f | string, i | string, '0', 'sum(contrast * ' ~ row ~ ')']) %}
        {% do entries.append([f | string, '0', i | string, 'sum(contrast * ' ~ row ~ ')']) %}
        {% do results.append({'name': 'tilt_' ~ f ~ '_' ~ i, 'sign': '', 'f': f, 'i': i, 'j': 0}) %}
        {% for column in fit.columns + outcomes %}
            {% set j = loop.index %}
            {# The same spelling on both sides of the diagonal lets the engine sum it once. #}
            {% set factors = [row, column] if i <= j else [column, row] %}
            {% set product = 'product_' ~ factors | join('_') if from_moments else 'weight * d_' ~ factors | join(' * d_') %}
            {% do entries.append([f | string, i | string, j | string, 'sum(' ~ product ~ ')']) %}
            {% if j >= i %}
                {% do results.append({'name': 'slope_' ~ row ~ '_' ~ column if j > width else 'inverse_' ~ f ~ '_' ~ i ~ '_' ~ j, 'sign': '', 'f': f, 'i': i, 'j': j}) %}
            {% endif %}
        {% endfor %}
    {% endfor %}
{% endfor %}
{# Predictors are standardised, so a pivot below `noise` is a constant or collinear column. #}
sweep_0 {{ mlstrat.as_materialized() }} (
    select
        comparison,
        1e-10 * sum(weight) as noise,
{{ mlstrat.stack(['fit', 'i', 'j', 'entry'], entries) }}
    from {{ 'shape_products' if from_moments else 'deviations' }}
    group by comparison
),
{# Gauss-Jordan in place. A fit with fewer than k columns has no pivot k. #}
{% for k in range(1, widths | max + 1) %}
sweep_{{ k }} {{ mlstrat.as_materialized() }} (
    select
        comparison, noise, fit, i, j,
        case
            when reciprocal is null then entry
            when i = {{ k }} and j = {{ k }} then reciprocal
            when i = {{ k }} then entry * reciprocal
            when j = {{ k }} then -entry * reciprocal
            else entry - in_pivot_column * in_pivot_row * reciprocal
        end as entry
    from (
        select
            *,
            max(case when i = {{ k }} and j = {{ k }} then case when entry > noise then 1 / entry else 0 end end) over (partition by comparison, fit) as reciprocal,
            max(case when j = {{ k }} then entry end) over (partition by comparison, fit, i) as in_pivot_column,
            max(case when i = {{ k }} then entry end) over (partition by comparison, fit, j) as in_pivot_row
        from sweep_{{ k - 1 }}
    ) as pivoted
),
{% endfor %}
slopes {{ mlstrat.as_materialized() }} (
    select
        {% for result in results %}
        {{ result.sign }}max(case when fit = {{ result.f }} and i = {{ result.i }} and j = {{ result.j }} then entry end) as {{ result.name }},
        {% endfor %}
        comparison
    from sweep_{{ widths | max }}
    group by comparison
)
{%- endmacro %}

{% macro fit_outcomes(fit, prefixes) %}
    {% set outcomes = [] %}
    {% for prefix in prefixes %}
        {% for metric in fit.metrics %}{% do outcomes.append(prefix ~ metric) %}{% endfor %}
    {% endfor %}
    {{ return(outcomes) }}
{% endmacro %}

{# The part of an outcome that the fit explains, from the predictors or, with the prefix d_,
   from their deviations. `slope` starts the names of the coefficients. #}
{% macro fitted(fit, outcome, prefix, slope) -%}
(0{% for column in fit.columns %} + {{ slope }}_{{ column }}_{{ outcome }} * {{ prefix }}{{ column }}{% endfor %})
{%- endmacro %}

{# A unit's deviations, squared by the inverse of the cross-products. #}
{% macro quadratic_form(fit, f) -%}
(0
    {%- for row in fit.columns %}
        {%- set i = loop.index %} + d_{{ row }} * (0
        {%- for column in fit.columns %}
            {%- if loop.index >= i %} + {{ '' if loop.index == i else '2 * ' }}inverse_{{ f }}_{{ i }}_{{ loop.index }} * d_{{ column }}{% endif %}
        {%- endfor %})
    {%- endfor %})
{%- endmacro %}

{% macro columns_used(fit, f) -%}
(0{% for column in fit.columns %} + case when inverse_{{ f }}_{{ loop.index }}_{{ loop.index }} > 0 then 1 else 0 end{% endfor %})
{%- endmacro %}

{# From `slopes`, a note that names the covariates which fit number f left out, or NULL. #}
{% macro left_out_note(fit, f, cell) -%}
{% if fit.names | length == 0 -%}
{{ mlstrat.text('null') }}
{%- else -%}
'Left out as constant within {{ cell }} or collinear: ' || nullif(concat_ws(', '
    {%- for name in fit.names %}, case when inverse_{{ f }}_{{ loop.index }}_{{ loop.index }} = 0 then {{ mlstrat.literal(name) }} end{% endfor %}), '') || '.'
{%- endif %}
{%- endmacro %}
