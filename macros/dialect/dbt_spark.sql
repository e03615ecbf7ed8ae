{# Spark copies a step into every place that reads it, so the plan of a long chain grows
   exponentially, and in SQL only a table cuts a chain. Each materialized step becomes a scratch
   table while the model is rendered. Commands that build nothing get the plain query. #}
{% macro spark__runnable(query) %}
    {% set materialized = mlstrat.materialization() %}
    {% if materialized is none or not mlstrat.is_building() %}
        {{ return(query) }}
    {% elif materialized in ['view', 'ephemeral'] %}
        {% do mlstrat.refuse(model.name ~ ' is materialized as ' ~ materialized ~ ", but Spark must run its steps one at a time. Set materialized='table'.") %}
    {% elif '__dbt__cte__' in query %}
        {% do mlstrat.refuse(model.name ~ " reads an ephemeral model, which its steps cannot see on Spark. Set materialized='view' on that model.") %}
    {% endif %}
    {% set steps, final = mlstrat.spark_split_steps(query, modules.re) %}
    {% set prefix = model.schema ~ '.' ~ mlstrat.spark_scratch_prefix(model) ~ local_md5(invocation_id ~ query)[:12] %}
    {% set definitions = {} %}
    {% for step in steps %}
        {% if step.is_materialized %}
            {% set table = prefix ~ '_' ~ step.name %}
            {% do run_query('create table if not exists ' ~ table ~ ' using parquet as\n' ~ mlstrat.spark_with_steps(definitions, step.body, modules.re)) %}
        {% endif %}
        {% do definitions.update({step.name: 'select * from ' ~ table if step.is_materialized else step.body}) %}
    {% endfor %}
    {{ return(mlstrat.spark_with_steps(definitions, final, modules.re)) }}
{% endmacro %}

{% macro spark_scratch_prefix(node) %}{{ return('mlstrat_scratch_' ~ local_md5(node.unique_id)[:12] ~ '_') }}{% endmacro %}

{# By model and not by run, so that the tables of a run that was killed go too. #}
{% macro spark__drop_scratch_tables(results) %}
    {% set models = results | map(attribute='node') | selectattr('resource_type', 'equalto', 'model') | rejectattr('is_ephemeral') | list %}
    {% for schema, nodes in models | groupby('schema') %}
        {% set patterns = [] %}
        {% for node in nodes %}{% do patterns.append(mlstrat.spark_scratch_prefix(node) ~ '*') %}{% endfor %}
        {% for row in run_query('show tables in ' ~ schema ~ ' like ' ~ mlstrat.literal(patterns | join('|'))) %}
            {% do run_query('drop table if exists ' ~ schema ~ '.' ~ row[1] ~ ' purge') %}
        {% endfor %}
    {% endfor %}
    {{ return('') }}
{% endmacro %}

{# dbt-spark selects every column of the table from the new rows. #}
{% macro spark__appendable(query, existing) %}
    {% if not mlstrat.is_building() %}
        {{ return(query) }}
    {% endif %}
    {% set present = get_columns_in_query(query) | map('lower') | list %}
select
    *
    {% for column in adapter.get_columns_in_relation(existing) if column.name | lower not in present %}
    , cast(null as {{ column.data_type }}) as {{ mlstrat.quote(column.name) }}
    {% endfor %}
from ({{ query }}) as new_rows
{% endmacro %}
