{# An aggregate: the ordered_sum of the values whose `position` is from `first` to `last`, or 0. #}
{% macro span_sum(value, position, first, last) %}{{ return(adapter.dispatch('span_sum', 'mlstrat')(value, position, first, last)) }}{% endmacro %}

{% macro default__span_sum(value, position, first, last) -%}
coalesce({{ mlstrat.ordered_sum('case when ' ~ position ~ ' between ' ~ first ~ ' and ' ~ last ~ ' then ' ~ value ~ ' end') }}, 0)
{%- endmacro %}

{# Lists cannot spill to disk. All the spans of a value share this one, and its sorting. #}
{% macro duckdb__span_sum(value, position, first, last) -%}
list_sum(list_transform(list_sort(list(struct_pack(term := {{ value }}, place := {{ position }})), 'ASC'), lambda item: case when item.place between {{ first }} and {{ last }} then item.term else 0 end))
{%- endmacro %}
