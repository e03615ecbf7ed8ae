{# `fits`: the `slopes`, and whether a unit may have any leverage in each fit. None lies further from
   its cell's mean than a column's range, nor a small block's difference than twice that. #}
{% macro leverage_step(study, estimand) %}
fits {{ mlstrat.as_materialized() }} (
    select
        {% for fit in study.fits %}
        {% set f = loop.index %}
        {% if estimand == 'sample' or study.is_linearised %}
        {{ 'false' if estimand == 'sample' else 'true' }} as has_leverage_{{ f }},
        {% else %}
        {% set farthest %}0{% for x in fit.columns %} + sqrt(abs(inverse_{{ f }}_{{ loop.index }}_{{ loop.index }})) * coalesce({{ x }}_range / {{ x }}_sd, 0){% endfor %}{% endset %}
        coalesce(heaviest * power({{ farthest }}, 2) >= {{ mlstrat.negligible() }}, true) as has_leverage_{{ f }},
        {% endif %}
        {% endfor %}
        slopes.*
    from slopes
    join (
        select comparison, max(case when is_small then 4 * n1 * n1_weight else greatest(n1_weight * n1 / (n1 - 1), n0_weight * n0 / (n0 - 1)) end) as heaviest
        from fit_shapes
        group by comparison
    ) as weights on weights.comparison = slopes.comparison
    cross join predictor_scales
)
{%- endmacro %}
