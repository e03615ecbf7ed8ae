{# The argument `bins`, as its `columns` and their `counts`. #}
{% macro quantile_bins(bins) %}
    {% set columns = [] %}
    {% set given = [] %}
    {% if bins is mapping %}
        {% set columns = mlstrat.column_list('bins', bins.keys() | list) %}
        {% set given = bins.values() | map('string') | list %}
    {% elif bins is not none %}
        {% do mlstrat.refuse('bins must map each numeric column to its number of bins, such as 4 for quartiles.') %}
    {% endif %}
    {% set counts = [] %}
    {% for count in given %}
        {% do counts.append(mlstrat.whole_number('Each number of bins', count, 2, 1000)) %}
    {% endfor %}
    {{ return({'columns': columns, 'counts': counts}) }}
{% endmacro %}

{# From `keyed` to `stratified`, which adds the quantile bin of each binned column.

   Equal values stay together, in the bin of their middle rank. That always parts the two values
   of an indicator, however rare one is. NULL is a bin of its own. #}
{% macro bin_steps(design) %}
{% for count in design.bin_counts %}
{% set i = loop.index %}
amounts_{{ i }} as (
    select amount_{{ i }} as amount, tie_key from keyed where amount_{{ i }} is not null
),
{{ mlstrat.rank_step('ranked_amounts_' ~ i, 'amounts_' ~ i, ['amount', 'tie_key']) }},
bins_{{ i }} as (
    select amount, {{ mlstrat.quotient('(cast(first_place as bigint) + last_place + 1) * ' ~ count, '2 * (select count(*) from amounts_' ~ i ~ ')') }} as bin
    from (select amount, min(place) as first_place, max(place) as last_place from ranked_amounts_{{ i }} group by amount) as ties
),
{% endfor %}
stratified {{ mlstrat.as_inlined() }} (
    select
        {% for count in design.bin_counts %}
        bins_{{ loop.index }}.bin as bin_{{ loop.index }},
        {% endfor %}
        keyed.*
    from keyed
    {% for count in design.bin_counts %}
    left join bins_{{ loop.index }} on bins_{{ loop.index }}.amount = keyed.amount_{{ loop.index }}
    {% endfor %}
)
{%- endmacro %}

{# An aggregate: the mean of a cluster's known values. A value that all members share is kept as
   it is, since rounding would part it from its equals in clusters of other sizes. #}
{% macro cluster_amount(value) -%}
case when min({{ value }}) = max({{ value }}) then min({{ value }}) else {{ mlstrat.ordered_sum('coalesce(' ~ value ~ ', 0)') }} / nullif(count({{ value }}), 0) end
{%- endmacro %}
