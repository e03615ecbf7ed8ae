{# What the estimator is asked for. Besides each metric m there may be its rate of response, its
   segment's difference from the others, and the subset's share of the units. #}
{% macro response_of(metric) %}{{ return(1000 + metric) }}{% endmacro %}
{% macro contrast_of(metric) %}{{ return(2000 + metric) }}{% endmacro %}
{% macro membership() %}{{ return(3000) }}{% endmacro %}

{# The measures that are not contrasts, each with its column before (`raw`) and after adjustment. #}
{% macro measures(study, totals) %}
    {% set measures = [] %}
    {% for outcome in totals.outcomes %}
        {% set m = outcome.metric %}
        {% do measures.append({'metric': m, 'raw': 'y' ~ m, 'adjusted': 'r_y' ~ m, 'error': 'e_y' ~ m, 'per': outcome.per, 'per_seen': outcome.per_seen}) %}
        {% if study.missing == 'attrition' %}
            {% do measures.append({'metric': mlstrat.response_of(m), 'raw': 'o' ~ m, 'adjusted': 'o' ~ m, 'error': 'o' ~ m, 'per': 'people', 'per_seen': 'people'}) %}
        {% endif %}
    {% endfor %}
    {% if study.readouts.has_subsets %}
        {% do measures.append({'metric': mlstrat.membership(), 'raw': 'membership', 'adjusted': 'membership', 'error': 'membership', 'per': 'everyone', 'per_seen': 'everyone'}) %}
    {% endif %}
    {{ return(measures) }}
{% endmacro %}

{# From `adjusted` to `measured`, which has y<k>, r_y<k> and e_y<k> for each measure k. #}
{% macro measure_steps(study, measures, estimand) %}
{% set has_segments = study.readouts.has_segments %}
{% if study.is_linearised %}
{{ mlstrat.evenness_step('own_evenness' if has_segments else 'evenness', measures) }},
{% endif %}
{{ 'own_measures' if has_segments else 'measured' }} as (
    select
        {% for measure in measures %}
        {{ measure.raw }} as y{{ measure.metric }}, {{ measure.adjusted }} as r_y{{ measure.metric }},
        {{ mlstrat.evened(measure.error, measure.per) if study.is_linearised and estimand == 'population' else measure.error }} as e_y{{ measure.metric }},
        {% endfor %}
        {% if study.readouts.received is not none %}
        {{ mlstrat.numbered('t', study.metrics) | join(', ') }},
        {% endif %}
        comparison, treated, block{{ ', id' if has_segments else '' }}
    from adjusted
    {{ mlstrat.computed_once() }}
)
{%- if has_segments %},
{{ mlstrat.contrast_steps(study) }}
{%- endif %}
{%- endmacro %}

{% macro measure_numbers(study, measures) %}
    {% set numbers = [] %}
    {% for measure in measures %}{% do numbers.append(measure.metric) %}{% endfor %}
    {% if study.readouts.has_segments %}
        {% for name in study.metrics %}{% do numbers.append(mlstrat.contrast_of(loop.index)) %}{% endfor %}
    {% endif %}
    {{ return(numbers) }}
{% endmacro %}
