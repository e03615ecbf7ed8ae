{# Spark would replace ${...} by a setting or an environment variable, and a name has no escape for it. #}
{% macro spark__quote_name(name) %}
    {% if '${' in name %}{% do mlstrat.refuse('Spark cannot read the name ' ~ name ~ ', because of its ${. Rename it.') %}{% endif %}
    {{ return('`' ~ name | replace('`', '``') ~ '`') }}
{% endmacro %}

{# Spark substitutes variables such as ${name} before it parses, even inside text. #}
{% macro spark__literal(text) %}{{ return("'" ~ text | replace('\\', '\\\\') | replace("'", "\\'") | replace('${', '$\\{') ~ "'") }}{% endmacro %}

{% macro spark__text(value) %}cast({{ value }} as string){% endmacro %}

{% macro spark__double(value) %}cast({{ value }} as double){% endmacro %}

{% macro spark__as_materialized() %}as /* materialized */{% endmacro %}

{% macro spark__as_inlined() %}as{% endmacro %}

{# A window without a partition would send every row through one task. So about 900 rows, picked
   by the last key, which is a hash, cut the order into ranges. Each range is ranked alone, and
   adds the number of rows before it. #}
{% macro spark__rank_step(name, source, keys) %}
{% set key = 'struct(' ~ keys | join(', ') ~ ')' %}
{{ name }}_rows {{ mlstrat.as_materialized() }} (
    select * from {{ source }}
),
{{ name }}_cuts {{ mlstrat.as_materialized() }} (
    select array_sort(collect_list({{ key }})) as cuts
    from {{ name }}_rows
    where {{ keys[-1] }} % (select 1 + count(*) div 900 from {{ name }}_rows) = 0
),
{# A binary search among the cuts. #}
{{ name }}_ranges {{ mlstrat.as_materialized() }} (
    {% for step in range(10) %}
    select * except (range_number), range_number + if(try_element_at((select cuts from {{ name }}_cuts), range_number + {{ 2 ** step }}) <= {{ key }}, {{ 2 ** step }}, 0) as range_number from (
    {% endfor %}
    select *, 0 as range_number from {{ name }}_rows
    {{ ')' * 10 }}
),
{{ name }} as (
    select /*+ broadcast(sizes) */ r.*, rows_before + row_number() over (partition by r.range_number order by {{ keys | join(', ') }}) - 1 as place
    from {{ name }}_ranges as r
    join (
        select range_number, sum(count(*)) over (order by range_number) - count(*) as rows_before
        from {{ name }}_ranges
        group by range_number
    ) as sizes on sizes.range_number = r.range_number
)
{%- endmacro %}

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
cast(conv(left({% for byte in range(8) %}{{ '' if loop.first else ' || ' }}substr({{ digest }}, {{ 16 * half + 15 - 2 * byte }}, 2){% endfor %}, 15), 16, 10) as bigint)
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
