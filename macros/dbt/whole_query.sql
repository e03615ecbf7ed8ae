{# The last thing that a public operation does with its SQL. Only dbt defines `execute`. #}
{% macro whole_query(query) %}{{ return(mlstrat.runnable(query) if execute is defined else query) }}{% endmacro %}

{# How the model that is being built is materialized. None while dbt parses, and outside models. #}
{% macro materialization() %}
    {{ return(config.get('materialized') if execute and model.resource_type == 'model' else none) }}
{% endmacro %}

{# dbt also renders models to compile, show and document them. #}
{% macro is_building() %}{{ return(execute and flags.WHICH in ['run', 'build', 'retry']) }}{% endmacro %}
