{# What a table's column names say of where its rows came from. #}

{# The rows of join_outcomes have their arms in this column, under a name that no user would choose. #}
{% macro stored_arm() %}{{ return('mlstrat_stored_arm') }}{% endmacro %}

{# What messages call the column `arm`. #}
{% macro arm_name(arm) %}{{ return('arm' if arm == mlstrat.stored_arm() else arm) }}{% endmacro %}

{# What the column `wave` is, from the names of the analysis's `outcomes` and `predictors`. #}
{% macro wave_role(arm, outcomes, predictors) %}
    {% set role = 'predictor' if 'wave' in predictors | map('lower') | list else 'marker' %}
    {% set role = 'outcome' if 'wave' in outcomes | map('lower') | list else role %}
    {{ return('stored' if arm == mlstrat.stored_arm() else role) }}
{% endmacro %}

{# A step's rows with `mlstrat_enrolled_in`: the wave of each, or 0 where there is none. An outcome
   named wave is the user's own, and so is a predictor, unless assigned_at shows that enrolment
   made it. A stored experiment keeps its waves apart from both. #}
{% macro with_enrolment(step, role) -%}
{% set name = 'assigned_wave' if role == 'stored' else 'wave' -%}
{% set was_enrolled = '(select count(*) from (' ~ mlstrat.column_names(step) ~ ") as names where lower(name) = 'assigned_at') > 0" -%}
{% set is_marker = was_enrolled if role == 'predictor' else 'false' if role == 'outcome' else 'true' -%}
(select *, coalesce(case when {{ is_marker }} then mlstrat_{{ name }} end, 0) as mlstrat_enrolled_in from {{ mlstrat.with_number(step, name) }} as numbered)
{%- endmacro %}
