{# Fails for each unit without exactly one row and arm, and each cluster that is split. #}
{% test one_arm_per_unit(model, unit, arm='arm', cluster=none) %}
{% set arm = mlstrat.quote(mlstrat.column_name('arm', arm)) %}
{% set unit = mlstrat.quote(mlstrat.column_name('unit', unit)) %}
select 'unit' as kind, {{ mlstrat.text(unit) }} as id, count(*) as n_rows, count(distinct {{ arm }}) as n_arms
from {{ model }}
group by {{ unit }}
having count(*) > 1 or count({{ arm }}) = 0 or {{ unit }} is null
{% if cluster is not none %}
{% set cluster = mlstrat.quote(mlstrat.column_name('cluster', cluster)) %}
union all
select 'cluster', {{ mlstrat.text(cluster) }}, count(*), count(distinct {{ arm }})
from {{ model }}
group by {{ cluster }}
having count(distinct {{ arm }}) > 1 or {{ cluster }} is null
{% endif %}
{% endtest %}
