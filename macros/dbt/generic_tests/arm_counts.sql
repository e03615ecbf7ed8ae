{# The arms, weights and block size of a test, checked as assign checks them. #}
{% macro tested_design(arms, weights, block_size) %}
    {{ return(mlstrat.design('unit', 'seed', none, arms, weights, block_size, none, [], none)) }}
{% endmacro %}

{# The steps `planned`, with each `arm` and its `weight`, and `counted`, with the `units` that
   each arm has in each `block`. A cluster is one unit. #}
{% macro arm_count_steps(table, design, arm, block, cluster) %}
planned as (
{{ mlstrat.listed_arms(design) }}
),
counted as (
    select block, arm, {{ 'count(*)' if cluster is none else 'count(distinct cluster_id)' }} as units
    from (
        select
            {% if cluster is not none %}
            {{ mlstrat.quote(mlstrat.column_name('cluster', cluster)) }} as cluster_id,
            {% endif %}
            {{ '1' if block is none else mlstrat.quote(block) }} as block,
            {{ mlstrat.label(mlstrat.quote(mlstrat.column_name('arm', arm))) }} as arm
        from {{ table }}
    ) as labelled
    group by block, arm
)
{%- endmacro %}
