{# Ends a subquery whose columns are costly and are read several times. PostgreSQL would otherwise
   copy each expression into every place that reads it, and compute it there again. #}
{% macro computed_once() %}{{ return(adapter.dispatch('computed_once', 'mlstrat')()) }}{% endmacro %}

{% macro default__computed_once() %}{{ return('') }}{% endmacro %}

{% macro postgres__computed_once() %}offset 0{% endmacro %}

{# Follows the name of a step that makes numbers of columns of any type. DuckDB does that for
   nothing, and the other engines through text. #}
{% macro as_converted() %}{{ return(adapter.dispatch('as_converted', 'mlstrat')()) }}{% endmacro %}

{% macro default__as_converted() %}{{ mlstrat.as_materialized() }}{% endmacro %}

{% macro duckdb__as_converted() %}{{ mlstrat.as_inlined() }}{% endmacro %}
