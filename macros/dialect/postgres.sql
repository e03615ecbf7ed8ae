{# An escape string means the same whatever standard_conforming_strings is set to. #}
{% macro postgres__literal(text) %}{{ return("E'" ~ text | replace('\\', '\\\\') | replace("'", "''") ~ "'") }}{% endmacro %}

{% macro postgres__same_value(a, b) %}array[{{ a }}] = array[{{ b }}]{% endmacro %}

{% macro postgres__series(count) %}generate_series(0, cast({{ count }} as bigint) - 1){% endmacro %}

{% macro postgres__quotient(dividend, divisor) %}(cast({{ dividend }} as bigint) / cast({{ divisor }} as bigint)){% endmacro %}

{% macro postgres__ordered_sum(value) %}sum({{ value }} order by {{ value }}){% endmacro %}

{% macro postgres__digest(text) %}md5(convert_to({{ text }}, 'UTF8')){% endmacro %}

{# Reversing the digits reverses the bytes, and the two digits of each, which the masks swap back. #}
{% macro postgres__digest_key(digest, half) -%}
{% set bits = "cast('x' || reverse(substr(" ~ digest ~ ', ' ~ (16 * half + 1) ~ ', 16)) as bit(64))' -%}
cast(({{ bits }} & x'0f0f0f0f0f0f0f0f') | (({{ bits }} >> 8) & x'00f0f0f0f0f0f0f0') as bigint)
{%- endmacro %}

{# PostgreSQL checks every cast while it plans, so a column of unknown type goes through text. #}
{% macro postgres__label(column) -%}
case when {{ mlstrat.postgres_has_type(column, 'real, double precision, numeric') }} then regexp_replace(cast(cast(cast({{ column }} as text) as numeric) as text), '[.]0+$', '') else cast({{ column }} as text) end
{%- endmacro %}

{% macro postgres__number(column) -%}
case
            when {{ mlstrat.postgres_has_type(column, 'real') }} then cast(cast(cast({{ column }} as text) as real) as double precision)
            when {{ mlstrat.postgres_has_type(column, 'boolean') }} then cast(cast(cast({{ column }} as text) as boolean) as integer)
            when {{ mlstrat.is_numeric(column) }} then cast(cast({{ column }} as text) as double precision)
        end
{%- endmacro %}

{% macro postgres__is_numeric(column) %}{{ mlstrat.postgres_has_type(column, 'smallint, integer, bigint, real, double precision, numeric, boolean') }}{% endmacro %}

{% macro postgres__is_inexact_id(column) -%}
case when {{ mlstrat.postgres_has_type(column, 'real, double precision, numeric') }} then
            {{ mlstrat.label(column) }} !~ '^-?[0-9]+$'
            or abs({{ mlstrat.number(column) }}) >= case cast(pg_typeof({{ column }}) as text) when 'real' then 16777216 when 'double precision' then 9007199254740992 end
        end
{%- endmacro %}

{% macro postgres__is_stable_id(column) -%}
({{ mlstrat.is_numeric(column) }} or {{ mlstrat.postgres_has_type(column, 'text, character varying, character, uuid, date') }})
{%- endmacro %}

{% macro postgres_has_type(column, types) %}(pg_typeof({{ column }}) = any(cast({{ "'{" ~ types ~ "}'" }} as regtype[]))){% endmacro %}

{% macro postgres__column_names(step) -%}
select json_object_keys(to_json(mlstrat_row.*)) as name from (select * from {{ step }} limit 1) as mlstrat_row
{%- endmacro %}

{% macro postgres__now() %}statement_timestamp(){% endmacro %}

{% macro postgres__with_commas(count) %}to_char({{ count }}, 'FM999,999,999,999,990'){% endmacro %}

{# Plain SQL cannot raise, but a failed cast quotes its text. The subquery keeps the planner from
   trying the cast on a constant. #}
{% macro postgres__fail(message) %}cast((select {{ message }}) as integer){% endmacro %}
