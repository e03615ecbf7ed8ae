{# DuckDB folds typeof() while planning, so the tests of a type cost nothing for each row. #}

{# DuckDB takes a grouped step to be as large as its input, and an inner join to be as small as its
   smaller side. Either would make it build hash tables on the units. No such step reaches this limit. #}
{% macro duckdb__few_rows(step) -%}
(select * from {{ step }} limit {{ 2 * mlstrat.most_arms() * (mlstrat.most_segments() + 2) }})
{%- endmacro %}

{% macro duckdb__look_up(step, alias) %}left join {{ mlstrat.few_rows(step) }} as {{ alias }}{% endmacro %}

{% macro duckdb__series(count) %}unnest(range(cast({{ count }} as bigint))){% endmacro %}

{% macro duckdb__quotient(dividend, divisor) %}(({{ dividend }}) // ({{ divisor }})){% endmacro %}

{% macro duckdb__ordered_sum(value) -%}
list_reduce(list_sort(list({{ value }}), 'ASC'), lambda total, term: total + term)
{%- endmacro %}

{% macro duckdb__digest(text) %}md5_number({{ text }}){% endmacro %}

{% macro duckdb__digest_key(digest, half) -%}
{% if half == 0 -%}
cast(({{ digest }} >> 4) & cast(1152921504606846975 as uhugeint) as bigint)
{%- else -%}
cast({{ digest }} >> 68 as bigint)
{%- endif %}
{%- endmacro %}

{% macro duckdb__label(column) -%}
case when regexp_matches(typeof({{ column }}), '^(FLOAT|DOUBLE|DECIMAL)') then regexp_replace(cast({{ column }} as varchar), '[.]0+$', '') else cast({{ column }} as varchar) end
{%- endmacro %}

{# DuckDB's own cast of a number with more than 15 digits rounds twice. #}
{% macro duckdb__number(column) -%}
case when regexp_matches(typeof({{ column }}), '^(DECIMAL[(](1[6-9]|[23][0-9])|U?HUGEINT)') then try_cast(cast({{ column }} as varchar) as double) else try_cast({{ column }} as double) end
{%- endmacro %}

{% macro duckdb__is_numeric(column) -%}
regexp_full_match(typeof({{ column }}), 'U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|BOOLEAN|DECIMAL[(][0-9,]+[)]')
{%- endmacro %}

{% macro duckdb__is_inexact_id(column) -%}
(regexp_matches(typeof({{ column }}), '^(FLOAT|DOUBLE|DECIMAL)') and (
            not regexp_full_match(cast({{ column }} as varchar), '-?[0-9]+([.]0+)?')
            or abs(try_cast({{ column }} as double)) >= case typeof({{ column }}) when 'FLOAT' then 16777216 when 'DOUBLE' then 9007199254740992 end))
{%- endmacro %}

{% macro duckdb__is_stable_id(column) -%}
({{ mlstrat.is_numeric(column) }} or regexp_full_match(typeof({{ column }}), '(?s)VARCHAR|UUID|DATE|ENUM.*[)]'))
{%- endmacro %}

{# Where integer ids lie close together, 64 neighbours share a group and set one bit each. #}
{% macro duckdb__possible_repeats(step, column) -%}
{% set is_integer = 'regexp_full_match(typeof(' ~ column ~ "), 'U?(TINYINT|SMALLINT|INTEGER)|BIGINT')" -%}
{% set id = 'try_cast(' ~ column ~ ' as bigint)' -%}
(
        with span as materialized (
            select coalesce((max({{ id }}) >> 4) - (min({{ id }}) >> 4) < count(*), false) as is_dense from {{ step }} where {{ is_integer }}
        )
        select {{ column }} from {{ step }} where not (select is_dense from span)
        union all
        select {{ column }}
        from {{ step }}
        semi join (
            select {{ id }} >> 6 as neighbours
            from {{ step }}
            where {{ is_integer }} and (select is_dense from span)
            group by 1
            having count(*) > bit_count(bit_or(cast(1 as ubigint) << cast({{ id }} & 63 as ubigint)))
        ) as crowded on neighbours = {{ id }} >> 6
    ) as suspects
{%- endmacro %}

{% macro duckdb__column_names(step) -%}
select column_name as name from (describe select * from {{ step }})
{%- endmacro %}

{% macro duckdb__with_commas(count) %}format('{:,}', cast({{ count }} as bigint)){% endmacro %}

{% macro duckdb__fail(message) %}error({{ message }}){% endmacro %}
