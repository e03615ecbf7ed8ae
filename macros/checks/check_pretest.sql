{# Stops unless the table can be learned from: one row per unit, each with an outcome. Gives
   the number of units. #}
{% macro check_pretest(pretest, unit, outcome) %}
{% set unit = mlstrat.column_name('unit', unit) %}
{% set outcome = mlstrat.column_name('outcome', outcome) %}
{% set rules = mlstrat.outcome_rules('outcome', outcome) %}
with input as (
    select t.{{ mlstrat.quote(unit) }} as unit, t.{{ mlstrat.quote(outcome) }} as outcome
    from {{ pretest }} as t
),
{{ mlstrat.guard_step('guard', [mlstrat.no_rows_fault()] + mlstrat.input_faults(unit, rules)) }}
select (select count(*) from input) as units from guard where passed
{% endmacro %}
