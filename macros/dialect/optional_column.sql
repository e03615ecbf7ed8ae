{# A step's rows with `mlstrat_<name>`: its column `name` as a number, or NULL if it has none. #}
{% macro with_number(step, name) %}{{ return(adapter.dispatch('with_number', 'mlstrat')(step, name)) }}{% endmacro %}

{% macro duckdb__with_number(step, name) -%}
(select *, try_cast({{ name }} as double) as mlstrat_{{ name }} from (select * from {{ step }} union all by name select null as {{ name }} where false))
{%- endmacro %}

{% macro postgres__with_number(step, name) -%}
(select *, cast(substring(to_json(mlstrat_row.*) ->> '{{ name }}' from '^[0-9]+(?:[.][0-9]+)?(?:e-[0-9][0-9])?') as double precision) as mlstrat_{{ name }} from {{ step }} as mlstrat_row)
{%- endmacro %}

{% macro spark__with_number(step, name) -%}
(select *, try_cast(get_json_object(to_json(struct(*)), '$.{{ name }}') as double) as mlstrat_{{ name }} from {{ step }})
{%- endmacro %}
