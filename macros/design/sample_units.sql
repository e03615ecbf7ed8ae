{# The `columns` of about a `share` of the units, chosen by their hash and so the same everywhere. #}
{% macro sample_units(table, unit, columns, share, seed) %}
{% set digest = mlstrat.digest(mlstrat.seed_prefix(seed) ~ " || 'sample:' || " ~ mlstrat.label('t.' ~ mlstrat.quote(unit))) %}
select {% for name in columns %}t.{{ mlstrat.quote(name) }}{{ '' if loop.last else ', ' }}{% endfor %}

from {{ table }} as t
where {{ mlstrat.digest_key(digest, 0) }} < {{ (share * 2 ** 60) | int }}
{% endmacro %}
