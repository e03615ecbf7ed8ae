{# A date or a timestamp as seconds, and NULL for a column of any other type. #}
{% macro seconds(column) %}{{ return(adapter.dispatch('seconds', 'mlstrat')(column)) }}{% endmacro %}

{% macro default__seconds(column) %}({{ mlstrat.double(mlstrat.microseconds(column)) }} / 1000000){% endmacro %}

{# Spark will not plan a cast from a boolean or a list to a time, so the column goes through text. #}
{% macro spark__seconds(column) -%}
case when {{ mlstrat.type_family(column) }} = 'time' then cast(try_cast(cast({{ column }} as string) as timestamp) as double) end
{%- endmacro %}
