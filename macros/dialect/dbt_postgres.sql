{# The planner sees no statistics inside a chain of steps, and takes their outputs for single rows.
   It would then join them with nested loops and group them by sorting, and spend longer compiling
   a query than running it. #}
{% macro postgres_settings() %}set local enable_nestloop = off; set local enable_sort = off; set local jit = off; set local extra_float_digits = 3{% endmacro %}

{# A hook, unlike sql_header, adds to the user's own, and runs inside the model's transaction. #}
{% macro postgres__runnable(query) %}
    {% do config(pre_hook=mlstrat.postgres_settings()) %}
    {% if mlstrat.materialization() in ['view', 'ephemeral'] %}
        {% do exceptions.warn('mlstrat: ' ~ model.name ~ " is not a table, so PostgreSQL will plan it badly each time that it is read. Set materialized='table'.") %}
    {% endif %}
    {{ return(query) }}
{% endmacro %}

{% macro postgres__one_run_at_a_time() %}
    {% do config(pre_hook='select pg_advisory_xact_lock(hashtext({{ mlstrat.literal(this | string) }}))') %}
{% endmacro %}
