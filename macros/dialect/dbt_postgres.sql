{# The planner takes the steps' outputs for single rows, joins them with nested loops and compiles
   for longer than it runs. A hook, unlike sql_header, adds to the user's own, and its settings end
   with the model's transaction. #}
{% macro postgres__runnable(query) %}
    {% do config(pre_hook='set local enable_nestloop = off; set local jit = off; set local extra_float_digits = 3') %}
    {% if mlstrat.materialization() in ['view', 'ephemeral'] %}
        {% do exceptions.warn('mlstrat: ' ~ model.name ~ " is not a table, so PostgreSQL will plan it badly each time that it is read. Set materialized='table'.") %}
    {% endif %}
    {{ return(query) }}
{% endmacro %}

{% macro postgres__one_run_at_a_time() %}
    {% do config(pre_hook='select pg_advisory_xact_lock(hashtext({{ mlstrat.literal(this | string) }}))') %}
{% endmacro %}
