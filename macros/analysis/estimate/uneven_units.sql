{# A unit with a large share of the size (a large cluster, a frequent buyer, one of a small segment)
   pulls its arm's mean towards itself and hides its own residual, and a few such units carry the
   variance. Left alone, that rejects 8 to 18% of true nulls.

   `evenness` has, for each of the `measures`, the factor by which the degrees of freedom shrink:
   Satterthwaite's for each arm's effective number of units, over that for units of one size, and
   no more than the units that have a size allow. #}
{% macro evenness_step(name, measures) %}
{% set rows = [] %}
{% for measure in measures %}
    {% set concentration = measure.per ~ '_concentration' %}
    {% do rows.append([
        measure.metric | string,
        'count(' ~ concentration ~ ') = 2',
        'count(case when ' ~ concentration ~ ' < 0.999999 then 1 end) = 2',
        'least(1, ' ~ mlstrat.concentrated_df(concentration) ~ ' / ' ~ mlstrat.concentrated_df('even_concentration')
            ~ ', ' ~ mlstrat.counted_df(measure.per ~ '_counted') ~ ' / ' ~ mlstrat.counted_df('units') ~ ')',
        'sum(1 / nullif(abs(' ~ measure.per ~ '_reciprocal), 0))',
        'min(' ~ measure.per_seen ~ '_adjusts) = 1'
    ]) %}
{% endfor %}
{{ name }} {{ mlstrat.as_materialized() }} (
    select
        comparison,
{{ mlstrat.stack(['metric', 'is_defined', 'has_spread', 'df_factor', 'size', 'could_adjust'], rows) }}
    from part_sums
    group by comparison
)
{%- endmacro %}

{# A concentration is the sum of an arm's squared shares: one over its effective number of units. #}
{% macro concentrated_df(concentration) -%}
(power(sum({{ concentration }}), 2) / sum(power({{ concentration }}, 3)))
{%- endmacro %}

{% macro counted_df(count) -%}
{% set n = 'greatest(' ~ count ~ ', 2)' -%}
(power(sum(1 / {{ n }}), 2) / sum(1 / ({{ n }} * {{ n }} * ({{ n }} - 1))))
{%- endmacro %}

{# The residual `error`, enlarged by its unit's excess leverage. With units of one size it is unchanged. #}
{% macro evened(error, per) -%}
{% set excess = 'least(greatest(' ~ per ~ '_share - even_share, 0), 0.999)' -%}
{{ error }} + ({{ error }} - sum(even_share * {{ error }}) over (partition by comparison, treated)) * {{ excess }} / (1 - {{ excess }})
{%- endmacro %}
