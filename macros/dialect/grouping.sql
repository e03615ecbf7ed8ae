{# Aggregates that must not depend on the order of their rows. #}

{# A step's rows, for a query that groups them by `key` and takes an ordered_sum or a span_sum. #}
{% macro gathered(step, key) %}{{ return(adapter.dispatch('gathered', 'mlstrat')(step, key)) }}{% endmacro %}

{% macro default__gathered(step, key) %}{{ step }}{% endmacro %}

{# Those sums keep lists, which cannot spill to disk. Rows that come scattered would each start one. #}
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


{# An aggregate: the first of some texts in the order of their bytes, whatever their collation. #}
{% macro first_spelling(text) %}{{ return(adapter.dispatch('first_spelling', 'mlstrat')(text)) }}{% endmacro %}

{% macro duckdb__first_spelling(text) %}decode(min(encode({{ text }}))){% endmacro %}

{% macro postgres__first_spelling(text) %}min(({{ text }}) collate "C"){% endmacro %}

{% macro spark__first_spelling(text) %}cast(min(cast({{ text }} as binary)) as string){% endmacro %}
