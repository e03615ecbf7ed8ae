{# Stops unless experiments can be rehearsed on the table, under a `design` that ranks on a column
   or on nothing. Gives the number of units. #}
{% macro check_history(pretest, design, outcomes, covariates) %}
{% set groups = mlstrat.numbered('within_', design.within) %}
{% set rules = [] %}
{% for name in outcomes %}
    {% do rules.extend(mlstrat.outcome_rules('y' ~ loop.index, name)) %}
{% endfor %}
{% for name in covariates %}
    {% do rules.extend(mlstrat.number_rules('x' ~ loop.index, name)) %}
{% endfor %}
{% do rules.extend([] if design.score is none else mlstrat.score_rules('score', design.score)) %}
{% do rules.extend([] if design.cluster is none else mlstrat.id_rules('cluster_id', design.cluster)) %}
{% set faults = [mlstrat.no_rows_fault()] + mlstrat.input_faults(design.unit, rules) %}
{% if design.cluster is not none and groups | length > 0 %}
    {% do faults.append(mlstrat.split_cluster_fault(design.cluster, groups, design.within | join(' or '))) %}
{% endif %}
{% set names = outcomes + covariates + design.within + [design.score, design.cluster] %}
{% set aliases = mlstrat.numbered('y', outcomes) + mlstrat.numbered('x', covariates) + groups + ['score', 'cluster_id'] %}
with input as (
    select
        {% for name in names %}
        {% if name is not none %}
        t.{{ mlstrat.quote(name) }} as {{ aliases[loop.index0] }},
        {% endif %}
        {% endfor %}
        t.{{ mlstrat.quote(design.unit) }} as unit
    from {{ pretest }} as t
),
{{ mlstrat.guard_step('guard', faults) }}
select (select count(*) from input) as units from guard where passed
{% endmacro %}
