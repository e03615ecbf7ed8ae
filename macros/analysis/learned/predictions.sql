{# What Python has learned reaches the estimator as columns. `learned` holds the `method`, the `notes`
   and, unless the method goes through CUPED, the `arms` and for each metric one column of
   `predictions` and one count of `slopes` for each arm. In plain SQL it is none. #}

{% macro has_predictions(learned) %}
    {{ return(false if learned is none else learned.predictions is not none) }}
{% endmacro %}

{% macro prediction_inputs(learned) %}
    {% set inputs = [] %}
    {% if mlstrat.has_predictions(learned) %}
        {% for names in learned.predictions.values() %}
            {% for name in names %}{% do inputs.append({'column': 'g' ~ (inputs | length + 1), 'name': name}) %}{% endfor %}
        {% endfor %}
    {% endif %}
    {{ return(inputs) }}
{% endmacro %}

{# A member's predictions of one metric, by the fits of the two arms in its comparison. #}
{% macro compared_predictions(study, metric) %}
    {% set compared = [] %}
    {% if mlstrat.has_predictions(study.learned) %}
        {% set arms = study.learned.arms %}
        {% set first = (study.learned.predictions | list).index(study.metrics[metric - 1]) * arms | length %}
        {% for side, label in [['1', 'treatment'], ['0', mlstrat.literal(study.control)]] %}
            {% set value %}case {{ label }}{% for arm in arms %} when {{ mlstrat.literal(arm) }} then g{{ first + loop.index }}{% endfor %} end{% endset %}
            {% do compared.append({'column': 'g' ~ side ~ '_' ~ metric, 'value': value}) %}
        {% endfor %}
    {% endif %}
    {{ return(compared) }}
{% endmacro %}

{# From `source` to `adjusted` and `fit_notes`, as cuped_steps writes them. The two predictions are
   blended as in lin_steps. Fitted residuals are too small by (n - s - 1)/(n - 1), for s slopes, and
   a new unit's error is larger by as much again. #}
{% macro prediction_steps(source, study, carried, estimand) %}
{% set rows = [] %}
arm_fits {{ mlstrat.as_materialized() }} (
    select
        {% for name in study.metrics %}
        {% set slopes = study.learned.slopes[name] %}
        {% do rows.append([loop.index | string, 'sum(slopes_' ~ loop.index ~ ')', '1', mlstrat.text('null')]) %}
        case side{% for arm in study.learned.arms %} when {{ mlstrat.literal(arm) }} then {{ slopes[loop.index0] }}{% endfor %} end as slopes_{{ loop.index }},
        {% endfor %}
        {{ mlstrat.double('case when treated = 1 then n1 else n0 end') }} as units,
        n1 / (n1 + n0) as treated_share,
        sides.comparison as fitted_comparison,
        treated as fitted_side
    from sides
    join (select comparison, sum(n1) as n1, sum(n0) as n0 from block_counts group by comparison) as counts on counts.comparison = sides.comparison
),
fit_notes as (
    select
        fitted_comparison as comparison,
{{ mlstrat.stack(['metric', 'columns_used', 'fit_cost', 'note'], rows) }}
    from arm_fits
    group by fitted_comparison
),
adjusted as (
    select
        {% for outcome in study.outcomes %}
        {% set m = loop.index %}
        {% set blended = '(' ~ outcome ~ ' - (1 - treated_share) * g1_' ~ m ~ ' - treated_share * g0_' ~ m ~ ')' %}
        {% set residual = '(' ~ outcome ~ ' - case when treated = 1 then g1_' ~ m ~ ' else g0_' ~ m ~ ' end)' %}
        {% set scale = 'power(greatest(units - 1, 1) / greatest(units - 1 - slopes_' ~ m ~ ', 1), ' ~ (0.5 if estimand == 'sample' else 1) ~ ')' %}
        {{ outcome }}, {{ blended }} as r_{{ outcome }}, {{ mlstrat.own_arm_error(blended, residual, scale, estimand) }} as e_{{ outcome }},
        {% endfor %}
        comparison, {{ carried }}
    from {{ source }}
    {{ mlstrat.look_up('arm_fits', 'arm_fits') }} on fitted_comparison = comparison and fitted_side = treated
)
{%- endmacro %}
