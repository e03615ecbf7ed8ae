{# Everything that engines spell differently. A default__ macro is standard SQL; a macro
   without one must be written for each engine. #}

{# A column name, whatever characters it holds. #}
{% macro quote(name) %}{{ return(adapter.dispatch('quote_name', 'mlstrat')(name)) }}{% endmacro %}
{% macro default__quote_name(name) %}{{ return('"' ~ name | replace('"', '""') ~ '"') }}{% endmacro %}

{# Text as a constant, whatever characters it holds. #}
{% macro literal(text) %}{{ return(adapter.dispatch('literal', 'mlstrat')(text)) }}{% endmacro %}
{% macro default__literal(text) %}{{ return("'" ~ text | replace("'", "''") ~ "'") }}{% endmacro %}

{% macro text(value) %}{{ return(adapter.dispatch('text', 'mlstrat')(value)) }}{% endmacro %}
{% macro default__text(value) %}cast({{ value }} as varchar){% endmacro %}

{% macro double(value) %}{{ return(adapter.dispatch('double', 'mlstrat')(value)) }}{% endmacro %}
{% macro default__double(value) %}cast({{ value }} as double precision){% endmacro %}

{% macro infinity() %}{{ return(mlstrat.double("'Infinity'")) }}{% endmacro %}

{# Equality under which NULL equals NULL, in a form that a hash join can use. #}
{% macro same_value(a, b) %}{{ return(adapter.dispatch('same_value', 'mlstrat')(a, b)) }}{% endmacro %}
{% macro default__same_value(a, b) %}{{ a }} is not distinct from {{ b }}{% endmacro %}

{# Follows a step's name, so that the step is computed once. #}
{% macro as_materialized() %}{{ return(adapter.dispatch('as_materialized', 'mlstrat')()) }}{% endmacro %}
{% macro default__as_materialized() %}as materialized{% endmacro %}

{# Follows the name of a step that is cheaper to compute again than to keep. #}
{% macro as_inlined() %}{{ return(adapter.dispatch('as_inlined', 'mlstrat')()) }}{% endmacro %}
{% macro default__as_inlined() %}as not materialized{% endmacro %}

{# What can follow FROM for a step with at most a row for each arm of each comparison. #}
{% macro few_rows(step) %}{{ return(adapter.dispatch('few_rows', 'mlstrat')(step)) }}{% endmacro %}
{% macro default__few_rows(step) %}{{ step }}{% endmacro %}

{# A join, up to its ON, from many rows to such a step, which has a match for each. #}
{% macro look_up(step, alias) %}{{ return(adapter.dispatch('look_up', 'mlstrat')(step, alias)) }}{% endmacro %}
{% macro default__look_up(step, alias) %}join {{ step }} as {{ alias }}{% endmacro %}

{# The step `name`: the rows of `source` with `place`, their rank from 0 by the `keys`. #}
{% macro rank_step(name, source, keys) %}{{ return(adapter.dispatch('rank_step', 'mlstrat')(name, source, keys)) }}{% endmacro %}
{% macro default__rank_step(name, source, keys) %}
{{ name }} as (
    select *, row_number() over (order by {{ keys | join(' asc, ') }} asc) - 1 as place
    from {{ source }}
)
{%- endmacro %}

{# Select-list items that turn each row into several. `rows` holds one list of expressions for
   each new row, in the order of `names`. #}
{% macro stack(names, rows) %}{{ return(adapter.dispatch('stack', 'mlstrat')(names, rows)) }}{% endmacro %}
{% macro default__stack(names, rows) %}
{% for name in names %}
{% set position = loop.index0 %}
        {{ 'unnest(array[' if rows | length > 1 else '' }}{% for row in rows %}{{ row[position] }}{{ '' if loop.last else ', ' }}{% endfor %}{{ '])' if rows | length > 1 else '' }} as {{ name }}{{ '' if loop.last else ',' }}
{% endfor %}
{% endmacro %}

{# A select-list item that repeats each row, with 0, 1, ... up to `count` - 1. #}
{% macro series(count) %}{{ return(adapter.dispatch('series', 'mlstrat')(count)) }}{% endmacro %}

{# Whole-number division of numbers that are not negative. #}
{% macro quotient(dividend, divisor) %}{{ return(adapter.dispatch('quotient', 'mlstrat')(dividend, divisor)) }}{% endmacro %}

{# An aggregate: the sum in ascending order, and so the same to the last bit on every run. #}
{% macro ordered_sum(value) %}{{ return(adapter.dispatch('ordered_sum', 'mlstrat')(value)) }}{% endmacro %}

{# The MD5 digest of some text, in whatever form digest_key reads. #}
{% macro digest(text) %}{{ return(adapter.dispatch('digest', 'mlstrat')(text)) }}{% endmacro %}

{# The top 60 bits of the first (half = 0) or last (half = 1) eight bytes, read little-endian. #}
{% macro digest_key(digest, half) %}{{ return(adapter.dispatch('digest_key', 'mlstrat')(digest, half)) }}{% endmacro %}

{# A column of any type as text, whole numbers without a fraction: 7, 7.00 and '7' agree. #}
{% macro label(column) %}{{ return(adapter.dispatch('label', 'mlstrat')(column)) }}{% endmacro %}

{# A column as the nearest double. It must not fail on other types: the guard has the better message. #}
{% macro number(column) %}{{ return(adapter.dispatch('number', 'mlstrat')(column)) }}{% endmacro %}

{# Conditions on a column of any type. An inexact id is a fraction, or a float too large to tell
   neighbours apart. A stable id is a number, text, a UUID or a date. #}
{% macro is_numeric(column) %}{{ return(adapter.dispatch('is_numeric', 'mlstrat')(column)) }}{% endmacro %}
{% macro is_inexact_id(column) %}{{ return(adapter.dispatch('is_inexact_id', 'mlstrat')(column)) }}{% endmacro %}
{% macro is_stable_id(column) %}{{ return(adapter.dispatch('is_stable_id', 'mlstrat')(column)) }}{% endmacro %}

{# What can follow FROM for the rows of `step`, less any whose value in `column` is quickly seen to be unique. #}
{% macro possible_repeats(step, column) %}{{ return(adapter.dispatch('possible_repeats', 'mlstrat')(step, column)) }}{% endmacro %}
{% macro default__possible_repeats(step, column) %}{{ step }}{% endmacro %}

{# A query for the `name` of each column of a step. #}
{% macro column_names(step) %}{{ return(adapter.dispatch('column_names', 'mlstrat')(step)) }}{% endmacro %}

{# When this statement began, which in a transaction may be long after that did. #}
{% macro now() %}{{ return(adapter.dispatch('now', 'mlstrat')()) }}{% endmacro %}
{% macro default__now() %}current_timestamp{% endmacro %}

{# A count as text, with commas between the thousands. #}
{% macro with_commas(count) %}{{ return(adapter.dispatch('with_commas', 'mlstrat')(count)) }}{% endmacro %}

{# An expression that stops the query with a message. #}
{% macro fail(message) %}{{ return(adapter.dispatch('fail', 'mlstrat')(message)) }}{% endmacro %}
