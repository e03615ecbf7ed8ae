{# `adjusted` and `fit_notes`, as cuped_steps writes them, where there is nothing to adjust for. #}
{% macro unadjusted_steps(source, study, carried) %}
fit_notes as (
    select comparison, 0 as metric, 0 as columns_used, 1 as fit_cost, {{ mlstrat.text('null') }} as note
    from comparisons
    where false
),
adjusted as (
    select
        {% for outcome in study.outcomes %}
        {{ outcome }}, {{ outcome }} as r_{{ outcome }}, {{ outcome }} as e_{{ outcome }},
        {% endfor %}
        comparison, {{ carried }}
    from {{ source }}
)
{%- endmacro %}
