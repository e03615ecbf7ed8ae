{# Times are compared as microseconds since 1970 in UTC, where no session's zone can move them. #}

{# A column of any type: a date or a timestamp without a zone is read as UTC. Other types and
   infinite times give NULL and must not fail, since the guard has the better message. #}
{% macro microseconds(column) %}{{ return(adapter.dispatch('microseconds', 'mlstrat')(column)) }}{% endmacro %}

{# A timestamp from ISO text that has seconds and a zone. NULL or an error if there is none. #}
{% macro instant(text) %}{{ return(adapter.dispatch('instant', 'mlstrat')(text)) }}{% endmacro %}

{# What a column holds, as text: 'number', 'text', 'time' or else the engine's name for its type. #}
{% macro type_family(column) %}{{ return(adapter.dispatch('type_family', 'mlstrat')(column)) }}{% endmacro %}


{% macro duckdb__microseconds(column) -%}
case
            when typeof({{ column }}) = 'TIMESTAMP WITH TIME ZONE' then epoch_us(try_cast({{ column }} as timestamptz))
            when regexp_full_match(typeof({{ column }}), 'DATE|TIMESTAMP(_[MN]?S)?') then epoch_us(try_cast({{ column }} as timestamp))
        end
{%- endmacro %}

{% macro duckdb__instant(text) %}try_cast({{ text }} as timestamptz){% endmacro %}

{% macro duckdb__type_family(column) -%}
case
            when {{ mlstrat.is_numeric(column) }} then 'number'
            when regexp_full_match(typeof({{ column }}), '(?s)VARCHAR|ENUM.*[)]') then 'text'
            when regexp_full_match(typeof({{ column }}), 'DATE|TIMESTAMP[A-Z_ ]*') then 'time'
            else lower(typeof({{ column }}))
        end
{%- endmacro %}


{# PostgreSQL checks every cast while it plans, so the column goes through JSON, whose times are
   ISO text whatever DateStyle is set to. #}
{% macro postgres__microseconds(column) -%}
{% set text = "nullif(nullif(to_json(" ~ column ~ ") #>> '{}', 'infinity'), '-infinity')" -%}
cast(1000000 * case
            when {{ mlstrat.postgres_has_type(column, 'timestamptz') }} then extract(epoch from cast({{ text }} as timestamptz))
            when {{ mlstrat.postgres_has_type(column, 'date, timestamp') }} then extract(epoch from cast({{ text }} as timestamp))
        end as bigint)
{%- endmacro %}

{% macro postgres__instant(text) %}cast({{ text }} as timestamptz){% endmacro %}

{% macro postgres__type_family(column) -%}
case
            when {{ mlstrat.is_numeric(column) }} then 'number'
            when {{ mlstrat.postgres_has_type(column, 'text, character varying, character') }} then 'text'
            when {{ mlstrat.postgres_has_type(column, 'date, timestamp, timestamptz') }} then 'time'
            else cast(pg_typeof({{ column }}) as text)
        end
{%- endmacro %}


{# A cast would place a time without a zone in the session's, so it is written out with a Z. #}
{% macro spark__microseconds(column) -%}
unix_micros(case typeof({{ column }})
            when 'timestamp' then try_cast({{ column }} as timestamp)
            when 'timestamp_ntz' then try_cast(cast({{ column }} as string) || 'Z' as timestamp)
            when 'date' then try_cast(cast({{ column }} as string) || ' 00:00:00Z' as timestamp)
        end)
{%- endmacro %}

{% macro spark__instant(text) %}try_cast({{ text }} as timestamp){% endmacro %}

{% macro spark__type_family(column) -%}
case
            when {{ mlstrat.is_numeric(column) }} then 'number'
            when typeof({{ column }}) rlike '^(string|varchar|char)' then 'text'
            when typeof({{ column }}) in ('date', 'timestamp', 'timestamp_ntz') then 'time'
            else typeof({{ column }})
        end
{%- endmacro %}
