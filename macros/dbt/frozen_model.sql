{# assign in a dbt model. Its arms depend on the whole cohort, so building it again on other rows
   would reshuffle a live experiment: the model must be a table, and a rebuild must move nobody. #}
{% macro frozen_model(query, design) %}
    {% set materialized = mlstrat.materialization() %}
    {% set is_checked = materialized is not none and not (config.get('meta') or {}).get('mlstrat_reassign') %}
    {% if is_checked and materialized != 'table' %}
        {% do mlstrat.refuse(model.name ~ ' is materialized as ' ~ materialized ~ ', where assign cannot keep units in their arms when the cohort changes. '
            ~ "Call mlstrat.enroll instead, with the same arguments. For a cohort that never changes, set materialized='table'.") %}
    {% endif %}
    {% set existing = mlstrat.existing_table() if is_checked else none %}
    {% if existing is none %}
        {{ return(mlstrat.runnable(query)) }}
    {% endif %}
    {% do mlstrat.require_columns(existing, [design.unit, 'block', 'arm'], 'Select every column of assign in this model. To start a new experiment, drop the table.') %}
{% set checked %}
with reassigned {{ mlstrat.as_materialized() }} (
    {{ mlstrat.runnable(query) }}
),
{{ mlstrat.guard_step('frozen_guard', [mlstrat.moved_units_fault(existing, design.unit)]) }}
select * from reassigned where {{ mlstrat.passed('frozen_guard') }}
{% endset %}
    {{ return(mlstrat.runnable(checked)) }}
{% endmacro %}

{% macro moved_units_fault(existing, unit) %}
    {% set id = mlstrat.quote(unit) %}
    select
        {{ mlstrat.literal('Rebuilding ' ~ model.name ~ ' would move or lose ') }} || {{ mlstrat.with_commas('count(*)') }}
            || {{ mlstrat.literal(' assigned units (for example ' ~ unit ~ ' ') }} || min({{ mlstrat.text('earlier.' ~ id) }})
            || '), because the cohort, its scores or the arguments have changed. Call mlstrat.enroll instead, which keeps these rows and adds new units. To start a new experiment, drop the table.' as message
    from {{ existing }} as earlier
    left join reassigned as later on later.{{ id }} = earlier.{{ id }} and later.arm = earlier.arm and later.block = earlier.block
    where later.arm is null
    having count(*) > 0
{%- endmacro %}
