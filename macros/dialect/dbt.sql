{# What a dbt model needs from each engine. The Python engines do the same for themselves. #}

{# A chain of steps, in the form in which the engine can plan it. #}
{% macro runnable(query) %}{{ return(adapter.dispatch('runnable', 'mlstrat')(query)) }}{% endmacro %}
{% macro default__runnable(query) %}{{ return(query) }}{% endmacro %}

{# A query whose rows dbt can append to `existing`, even if it lacks some of its columns. #}
{% macro appendable(query, existing) %}{{ return(adapter.dispatch('appendable', 'mlstrat')(query, existing)) }}{% endmacro %}
{% macro default__appendable(query, existing) %}{{ return(query) }}{% endmacro %}

{# Makes a second run of this model wait for the first. DuckDB locks its whole file anyway. #}
{% macro one_run_at_a_time() %}{{ return(adapter.dispatch('one_run_at_a_time', 'mlstrat')()) }}{% endmacro %}
{% macro default__one_run_at_a_time() %}{% endmacro %}

{# Drops what `runnable` left for the nodes with these `results`, whether or not they failed. #}
{% macro drop_scratch_tables(results) %}{{ return(adapter.dispatch('drop_scratch_tables', 'mlstrat')(results)) }}{% endmacro %}
{% macro default__drop_scratch_tables(results) %}{{ return('') }}{% endmacro %}

{# Whether this connection has mlstrat_fit and mlstrat_predict. #}
{% macro has_plugin() %}{{ return(adapter.dispatch('has_plugin', 'mlstrat')()) }}{% endmacro %}
{% macro default__has_plugin() %}{{ return(false) }}{% endmacro %}
{% macro duckdb__has_plugin() %}
    {{ return(run_query("select 1 from duckdb_functions() where function_name = 'mlstrat_fit'") | length > 0) }}
{% endmacro %}
