{# The `columns` of about a `share` of the units, chosen by their hash and so the same everywhere. #}
{% macro sample_units(table, unit, columns, share, seed) %}
select {% for name in columns %}t.{{ mlstrat.quote(name) }}{{ '' if loop.last else ', ' }}{% endfor %}

from {{ table }} as t
where {{ mlstrat.is_sampled(mlstrat.sample_key(unit, seed), share) }}
{% endmacro %}

{% macro sample_key(unit, seed) -%}
{{ mlstrat.digest_key(mlstrat.digest(mlstrat.seed_prefix(seed) ~ " || 'sample:' || " ~ mlstrat.label('t.' ~ mlstrat.quote(unit))), 0) }}
{%- endmacro %}

{% macro is_sampled(key, share) %}{{ key }} < {{ (share * 2 ** 60) | int }}{% endmacro %}
