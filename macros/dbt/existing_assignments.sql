{# The table that an earlier run of this model left, or none. #}
{% macro existing_table() %}
    {% set relation = load_relation(this) if execute else none %}
    {{ return(relation if relation is not none and not relation.is_view else none) }}
{% endmacro %}

{% macro lower_case_columns(relation) %}
    {{ return(adapter.get_columns_in_relation(relation) | map(attribute='name') | map('lower') | list) }}
{% endmacro %}

{% macro require_columns(relation, names, fix) %}
    {% set columns = mlstrat.lower_case_columns(relation) %}
    {% for name in names if name | lower not in columns %}
        {% do mlstrat.refuse(relation ~ ' exists and has no column ' ~ name ~ ', so its units could not be kept in their arms. ' ~ fix) %}
    {% endfor %}
{% endmacro %}
