{# The arguments that name the arms and weigh them. #}
{% macro arm_names(arms) %}
    {% set names = mlstrat.name_list('arms', arms.keys() | list) if arms is mapping else mlstrat.name_list('arms', arms) %}
    {% if names | length < 2 or names | length > mlstrat.most_arms() %}
        {% do mlstrat.refuse('arms must name from 2 to ' ~ mlstrat.most_arms() ~ ' arms, not ' ~ names | length ~ '.') %}
    {% endif %}
    {{ return(names) }}
{% endmacro %}

{% macro most_arms() %}{{ return(100) }}{% endmacro %}

{% macro control_label(control) %}
    {% if control is none %}
        {% do mlstrat.refuse('control must be the label of the control arm.') %}
    {% endif %}
    {{ return(mlstrat.as_text(control)) }}
{% endmacro %}

{% macro arm_weights(arms, weights, count) %}
    {% set given = [] %}
    {% if arms is mapping %}
        {% if weights is not none %}
            {% do mlstrat.refuse('The weights are given twice. Give them in arms or in weights.') %}
        {% endif %}
        {% set given = arms.values() | map('string') | list %}
    {% elif weights is none %}
        {% for arm in range(count) %}{% do given.append('1') %}{% endfor %}
    {% elif weights is sequence and weights is not string %}
        {% set given = weights | map('string') | list %}
    {% endif %}
    {% if given | length != count %}
        {% do mlstrat.refuse('weights must list one whole number for each of the ' ~ count ~ ' arms.') %}
    {% endif %}
    {% set checked = [] %}
    {% for weight in given %}
        {% do checked.append(mlstrat.whole_number('Each weight', weight, 1, 10000)) %}
    {% endfor %}
    {{ return(checked) }}
{% endmacro %}

{# 90:10 is the same design as 9:1. #}
{% macro lowest_terms(weights) %}
    {% set divisors = [] %}
    {% for divisor in range(1, weights | min + 1) %}
        {% set remainders = [] %}
        {% for weight in weights %}{% do remainders.append(weight % divisor) %}{% endfor %}
        {% if remainders | max == 0 %}{% do divisors.append(divisor) %}{% endif %}
    {% endfor %}
    {% set reduced = [] %}
    {% for weight in weights %}{% do reduced.append(weight // (divisors | max)) %}{% endfor %}
    {{ return(reduced) }}
{% endmacro %}
