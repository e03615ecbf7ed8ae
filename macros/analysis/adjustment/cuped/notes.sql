{# Fitted residuals are too small by (df - q) / df, and leave-one-out ones too large. #}
{% macro fit_notes_step(study) %}
{% set rows = [] %}
{% for fit in study.fits %}
    {% set f = loop.index %}
    {% set used = mlstrat.columns_used(fit, f) %}
    {% set cost = '(df + imbalance_' ~ f ~ ') / nullif(df + case when has_leverage_' ~ f ~ ' then 1 else -1 end * ' ~ used ~ ', 0)' %}
    {% for metric in fit.metrics %}
        {% do rows.append([metric | string, used, cost, mlstrat.left_out_note(fit, f, 'arms' if study.block is none else 'blocks')]) %}
    {% endfor %}
{% endfor %}
fit_notes {{ mlstrat.as_materialized() }} (
    select
        fits.comparison, df,
{{ mlstrat.stack(['metric', 'columns_used', 'fit_cost', 'note'], rows) }}
    from fits
    join comparisons on comparisons.comparison = fits.comparison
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
