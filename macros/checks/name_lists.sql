{# The names in a list, or in all the lists of a mapping. #}
{% macro names_within(argument, value) %}
    {% set names = [] %}
    {% if value is mapping %}
        {% for key in value.keys() %}{% do names.extend(mlstrat.column_list(argument, value.get(key))) %}{% endfor %}
    {% else %}
        {% set names = mlstrat.column_list(argument, value) %}
    {% endif %}
    {{ return(names) }}
{% endmacro %}

{# Columns without repeats. As in SQL, the letter case does not matter. #}
{% macro each_once(columns) %}{{ return(mlstrat.first_with_key(columns, columns | map('lower') | list)) }}{% endmacro %}

{% macro without_repeats(items) %}{{ return(mlstrat.first_with_key(items, items)) }}{% endmacro %}

{% macro first_with_key(items, keys) %}
    {% set kept = [] %}
    {% for item in items %}
        {% if keys.index(keys[loop.index0]) == loop.index0 %}{% do kept.append(item) %}{% endif %}
    {% endfor %}
    {{ return(kept) }}
{% endmacro %}
