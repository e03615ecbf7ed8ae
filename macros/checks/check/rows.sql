{# What the guards of analyze would raise, as findings. #}
{% macro check_row_findings(checked) %}
{% set rules = mlstrat.design_rules(checked.arm, checked.block, checked.cluster) %}
{% for y in checked.outcomes %}
    {% do rules.extend(mlstrat.number_rules(y.column, y.name)) %}
{% endfor %}
{% if checked.score is not none %}
    {% do rules.extend(mlstrat.score_rules('x1', checked.score)) %}
{% endif %}
{% for x in checked.predictors %}
    {% set finite = mlstrat.number_rules(x.column, x.name)[1] %}
    {% do rules.append(mlstrat.rule(mlstrat.is_numeric(x.column) ~ ' and ' ~ finite.condition, finite.problem, finite.fix)) %}
{% endfor %}
{% set faults = mlstrat.input_faults(checked.unit, rules) %}
{{ mlstrat.check_fault_finding('rows', mlstrat.no_rows_fault() ~ ' union all ' ~ faults[0], 'Every row has its ids, an arm and usable values.') }}
    union all
{{ mlstrat.check_fault_finding('repeated_units', faults[1], 'Each unit has one row.') }}
    union all
{% if checked.cluster is none %}
{{ mlstrat.check_fault_finding('clusters', mlstrat.ignored_cluster_fault(), '') }}
    where message is not null
{% else %}
{{ mlstrat.check_fault_finding('clusters', mlstrat.split_cluster_fault(checked.cluster, ['arm', 'block'], 'arm or block'), 'Each cluster lies in one arm and block.') }}
{% endif %}
{% endmacro %}

{% macro check_fault_finding(name, fault, otherwise) %}
    select
{{ mlstrat.check_finding(name, "case when message is null then 'pass' else 'fail' end", 'null', 'coalesce(message, ' ~ mlstrat.literal(otherwise) ~ ')', '0', 'null', 'null', 'null', 'null') }}
    from (select min(message) as message from ({{ fault }}) as fault) as first_fault
{%- endmacro %}
