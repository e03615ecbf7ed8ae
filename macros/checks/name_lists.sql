{# The names in a list, or in all the lists of a mapping. #}
{% macro names_within(argument, value) %}
    {% set names = [] %}
    {% if value is mapping %}
        {% for key in value.keys() %}{% do names.extend(mlstrat.name_list(argument, value.get(key))) %}{% endfor %}
    {% else %}
        {% set names = mlstrat.name_list(argument, value) %}
    {% endif %}
    {{ return(names) }}
{% endmacro %}

{# Columns without repeats. As in SQL, the letter case does not matter. #}
{% macro each_once(columns) %}
    {% set folded = columns | map('lower') | list %}
    {% set names = [] %}
    {% for name in columns %}
        {% if folded.index(name | lower) == loop.index0 %}{% do names.append(name) %}{% endif %}
    {% endfor %}
    {{ return(names) }}
{% endmacro %}

{% macro without_repeats(items) %}
    {% set kept = [] %}
    {% for item in items %}
        {% if items.index(item) == loop.index0 %}{% do kept.append(item) %}{% endif %}
    {% endfor %}
    {{ return(kept) }}
{% endmacro %}
