{# Learning on DuckDB, through the functions of mlstrat_sql.dbt_plugin. A fit is stored under the
   name of its dbt model, so ref() orders the two, and targets that share a file stay apart. #}

{# A whole model, whose one row describes the fit. #}
{% macro fit(pretest, unit=none, outcome=none, covariates=none, learner='auto', seed=0, degree=1) %}
{% do mlstrat.require_plugin('fit', ['table']) %}
{% do mlstrat.seed_prefix(seed) %}
with mlstrat_pretest as (select * from {{ pretest }} as t)
select
    {{ mlstrat.literal(mlstrat.stored_name(this)) }} as name,
    mlstrat_fit(
        {{ mlstrat.literal(mlstrat.stored_name(this)) }},
        'mlstrat_pretest',
        unit := {{ mlstrat.literal(mlstrat.column_name('unit', unit)) }},
        outcome := {{ mlstrat.literal(mlstrat.column_name('outcome', outcome)) }},
        {% if covariates is not none %}
        covariates := [{% for name in mlstrat.name_list('covariates', covariates) %}{{ mlstrat.literal(name) }}, {% endfor %}],
        {% endif %}
        learner := {{ mlstrat.literal(learner | string) }},
        {% if degree != 1 %}
        degree := {{ degree if degree is integer else mlstrat.literal(degree | string) }},
        {% endif %}
        seed := {{ seed if seed is integer else mlstrat.literal(seed) }}
    ) as description
{% endmacro %}

{# The cohort with its `score`. `fitted` is the ref of a fit, or the name of a stored model. #}
{% macro predict(cohort, fitted) %}
{% do mlstrat.require_plugin('predict', ['table', 'incremental', 'ephemeral']) %}
{% set scored_already %}
    select 'The cohort already has a column named ' || name || '. Rename or drop it.' as message
    from ({{ mlstrat.column_names('mlstrat_cohort') }}) as names
    where lower(name) = 'score'
{% endset %}
with mlstrat_cohort {{ mlstrat.as_inlined() }} (select * from {{ cohort }} as t),
{{ mlstrat.guard_step('guard', [scored_already]) }}
select mlstrat_cohort.*, mlstrat_predict({{ mlstrat.literal(mlstrat.stored_name(fitted)) }}, mlstrat_cohort) as score
from mlstrat_cohort
where {{ mlstrat.passed('guard') }}
{% endmacro %}

{% macro stored_name(fitted) %}{{ return(fitted if fitted is string else fitted.schema ~ '.' ~ fitted.identifier) }}{% endmacro %}

{% macro require_plugin(operation, materializations) %}
    {% set materialized = mlstrat.materialization() %}
    {% if materialized is not none and materialized not in materializations %}
        {% do mlstrat.refuse(model.name ~ ' is materialized as ' ~ materialized ~ ', but ' ~ operation ~ " needs Python, which is there only while dbt builds it. Set materialized='table'.") %}
    {% elif mlstrat.is_building() and not mlstrat.has_plugin() %}
        {% do mlstrat.refuse(operation ~ ' needs DuckDB, with "plugins: [{module: mlstrat_sql.dbt_plugin}]" in the profile. On other engines, fit in Python and score with the macro that model.to_dbt writes.') %}
    {% endif %}
{% endmacro %}
