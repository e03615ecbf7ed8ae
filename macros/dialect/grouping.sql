{# Aggregates that must not depend on the order of their rows. #}

{# A step's rows, for queries that group them by `key`. #}
{% macro gathered(step, key) %}{{ return(adapter.dispatch('gathered', 'mlstrat')(step, key)) }}{% endmacro %}

{% macro default__gathered(step, key) %}{{ step }}{% endmacro %}

{# Rows that come scattered each start aggregates of their own, and a span_sum's cannot spill to disk. #}
{% macro duckdb__gathered(step, key) %}(select * from {{ step }} order by {{ key }} asc) as {{ step }}{% endmacro %}


{# An aggregate: the ordered_sum of the values whose `position` is from `first` to `last`, or 0. #}
{% macro span_sum(value, position, first, last) %}{{ return(adapter.dispatch('span_sum', 'mlstrat')(value, position, first, last)) }}{% endmacro %}

{% macro default__span_sum(value, position, first, last) -%}
coalesce({{ mlstrat.ordered_sum('case when ' ~ position ~ ' between ' ~ first ~ ' and ' ~ last ~ ' then ' ~ value ~ ' end') }}, 0)
{%- endmacro %}

{# All the spans of a value share one list, and its sorting. #}
{% macro duckdb__span_sum(value, position, first, last) -%}
list_sum(list_transform(list_sort(list(struct_pack(term := {{ value }}, place := {{ position }})), 'ASC'), lambda item: case when item.place between {{ first }} and {{ last }} then item.term else 0 end))
{%- endmacro %}


{# A step's rows, for a query that groups them by `key` and takes the ranked_sum of this `value`. #}
{% macro ranked_within(step, key, value) %}{{ return(adapter.dispatch('ranked_within', 'mlstrat')(step, key, value)) }}{% endmacro %}

{% macro default__ranked_within(step, key, value) %}{{ step }}{% endmacro %}

{% macro duckdb__ranked_within(step, key, value) -%}
(select *, row_number() over (partition by {{ key }} order by {{ value }} asc) as turn from {{ step }}) as {{ step }}
{%- endmacro %}

{# An aggregate: the same as ordered_sum, for millions of groups. #}
{% macro ranked_sum(value) %}{{ return(adapter.dispatch('ranked_sum', 'mlstrat')(value)) }}{% endmacro %}

{% macro default__ranked_sum(value) %}{{ mlstrat.ordered_sum(value) }}{% endmacro %}

{# The first eight terms are plain aggregates, which spill to disk, so a small group needs no list. #}
{% macro duckdb__ranked_sum(value) -%}
list_sum(list_concat(
            [{% for turn in range(1, 9) %}max(case when turn = {{ turn }} then {{ value }} end){{ '' if loop.last else ', ' }}{% endfor %}],
            list_sort(list({{ value }}) filter (where turn > 8), 'ASC')
        ))
{%- endmacro %}


{# An aggregate: the first of some texts in the order of their bytes, whatever their collation. #}
{% macro first_spelling(text) %}{{ return(adapter.dispatch('first_spelling', 'mlstrat')(text)) }}{% endmacro %}

{% macro duckdb__first_spelling(text) %}decode(min(encode({{ text }}))){% endmacro %}

{% macro postgres__first_spelling(text) %}min(({{ text }}) collate "C"){% endmacro %}

{% macro spark__first_spelling(text) %}cast(min(cast({{ text }} as binary)) as string){% endmacro %}
