{% macro spark__quote_name(name) %}{{ return('`' ~ name | replace('`', '``') ~ '`') }}{% endmacro %}

{# Spark substitutes variables such as ${name} before it parses, even inside text. #}
{% macro spark__literal(text) %}{{ return("'" ~ text | replace('\\', '\\\\') | replace("'", "\\'") | replace('${', '$\\{') ~ "'") }}{% endmacro %}

{% macro spark__text(value) %}cast({{ value }} as string){% endmacro %}

{% macro spark__double(value) %}cast({{ value }} as double){% endmacro %}

{% macro spark__as_materialized() %}as /* materialized */{% endmacro %}

{% macro spark__as_inlined() %}as{% endmacro %}

{% macro spark__stack(names, rows) %}
        inline(array({% for row in rows %}named_struct({% for name in names %}'{{ name }}', {{ row[loop.index0] }}{{ '' if loop.last else ', ' }}{% endfor %}){{ '' if loop.last else ', ' }}{% endfor %}))
{% endmacro %}

{% macro spark__series(count) %}explode(sequence(0L, cast({{ count }} as bigint) - 1)){% endmacro %}

{% macro spark__quotient(dividend, divisor) %}(({{ dividend }}) div ({{ divisor }})){% endmacro %}

{% macro spark__ordered_sum(value) -%}
aggregate(array_sort(collect_list({{ value }})), 0D, (total, term) -> total + term)
{%- endmacro %}

{% macro spark__digest(text) %}md5({{ text }}){% endmacro %}

{% macro spark__digest_key(digest, half) -%}
cast(conv(left({{ mlstrat.little_endian_digits(digest, half) }}, 15), 16, 10) as bigint)
{%- endmacro %}

{# Spark checks every cast while it plans, so a column of unknown type goes through text. #}
{% macro spark__label(column) -%}
case
            when typeof({{ column }}) in ('float', 'double') and {{ mlstrat.number(column) }} % 1 = 0 then cast(try_cast({{ mlstrat.number(column) }} as bigint) as string)
            when typeof({{ column }}) like 'decimal%' then regexp_replace(cast({{ column }} as string), '[.]0+$', '')
            else cast({{ column }} as string)
        end
{%- endmacro %}

{% macro spark__number(column) -%}
case typeof({{ column }})
            when 'float' then cast(try_cast(cast({{ column }} as string) as float) as double)
            when 'boolean' then cast(cast({{ column }} as string) = 'true' as double)
            else try_cast(cast({{ column }} as string) as double)
        end
{%- endmacro %}

{% macro spark__is_numeric(column) -%}
(typeof({{ column }}) rlike '^(tinyint|smallint|int|bigint|float|double|boolean|decimal[(][0-9,]+[)])$')
{%- endmacro %}

{% macro spark__is_inexact_id(column) -%}
(typeof({{ column }}) rlike '^(float|double|decimal)' and (
            {{ mlstrat.label(column) }} not rlike '^-?[0-9]+$'
            or abs({{ mlstrat.number(column) }}) >= case typeof({{ column }}) when 'float' then 16777216 when 'double' then 9007199254740992 end))
{%- endmacro %}

{% macro spark__is_stable_id(column) %}({{ mlstrat.is_numeric(column) }} or typeof({{ column }}) rlike '^(string|varchar|char|date)'){% endmacro %}

{% macro spark__column_names(step) -%}
select explode(json_object_keys(to_json(struct(*), map('ignoreNullFields', 'false')))) as name from (select * from {{ step }} limit 1) as first_row
{%- endmacro %}

{% macro spark__with_commas(count) %}format_number({{ count }}, 0){% endmacro %}

{% macro spark__fail(message) %}raise_error({{ message }}){% endmacro %}
