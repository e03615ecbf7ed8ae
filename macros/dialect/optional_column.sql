{# A step's rows with `mlstrat_<name>`: its column `name` as a number, or NULL if it has none. #}
{% macro with_number(step, name) %}{{ return(adapter.dispatch('with_number', 'mlstrat')(step, name)) }}{% endmacro %}

{% macro duckdb__with_number(step, name) -%}
(select *, try_cast({{ name }} as double) as mlstrat_{{ name }} from (select * from {{ step }} union all by name select null as {{ name }} where false))
{%- endmacro %}

{# A name that the step lacks is looked for in the enclosing query, which has it as NULL. #}
{% macro default__with_number(step, name) -%}
(select mlstrat_row.* from (select {{ mlstrat.double('null') }} as {{ name }}) as fallback, lateral (select *, {{ mlstrat.number_in_text(mlstrat.text(name)) }} as mlstrat_{{ name }} from {{ step }} as mlstrat_step) as mlstrat_row)
{%- endmacro %}

{# NULL unless the text is a number. #}
{% macro number_in_text(text) %}{{ return(adapter.dispatch('number_in_text', 'mlstrat')(text)) }}{% endmacro %}

{% macro default__number_in_text(text) %}try_cast({{ text }} as double){% endmacro %}

{% macro postgres__number_in_text(text) -%}
cast(substring({{ text }} from '^[0-9]+(?:[.][0-9]+)?(?:e-[0-9][0-9])?') as double precision)
{%- endmacro %}
