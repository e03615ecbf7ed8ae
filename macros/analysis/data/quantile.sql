{# An aggregate: the least value that has this share of the values at or below it. The share is
   lowered a hair, since engines round 0.07 * 100 differently. #}
{% macro quantile(value, share) %}percentile_disc({{ share }} - 1e-13) within group (order by {{ value }}){% endmacro %}
