{# The score of a model that Model.to_sql or Model.to_dbt wrote out. `covariates` describes the
   inputs of its `terms`, and `alias` names the table that has their columns. #}
{% macro model_score(covariates, terms, alias=none) %}
    {% set inputs = [] %}
    {% for covariate in covariates %}
        {% set column = ('' if alias is none else alias ~ '.') ~ mlstrat.quote(covariate.name) %}
        {% if covariate.kind == 'text' %}
            {% do inputs.append(mlstrat.level_input(covariate, column)) %}
        {% elif covariate.kind == 'timestamp' %}
            {% do inputs.append(mlstrat.seconds_input(covariate, column)) %}
        {% else %}
            {% do inputs.append(mlstrat.number_input(covariate, column)) %}
        {% endif %}
    {% endfor %}
    {{ return(mlstrat.sum_of_terms(inputs, terms) if inputs else mlstrat.double(terms)) }}
{% endmacro %}

{# NaN becomes NULL, since engines order it above every number. #}
{% macro number_input(covariate, column) -%}
{% set number = mlstrat.number(column) -%}
case
        when {{ column }} is not null and not {{ mlstrat.is_numeric(column) }} then {{ mlstrat.changed_kind(covariate.name, 'numbers') }}
        {% if covariate.required %}
        when not coalesce(abs({{ number }}) < {{ mlstrat.infinity() }}, false) then {{ mlstrat.fail(mlstrat.literal('mlstrat: The model has no finite score where ' ~ covariate.name ~ ' is NULL or infinite. Fill in such values, or learn the model with fit, which allows for NULLs.')) }}
        {% endif %}
        else nullif({{ number }}, {{ mlstrat.double("'NaN'") }})
    end
{%- endmacro %}

{# Whole seconds plus their fraction, which is how predict rounds them. #}
{% macro seconds_input(covariate, column) -%}
{% set moment = mlstrat.microseconds(column) -%}
{% set fraction = '(' ~ moment ~ ' % 1000000 + 1000000) % 1000000' -%}
case
        when {{ column }} is not null and {{ moment }} is null then {{ mlstrat.changed_kind(covariate.name, 'finite dates or timestamps') }}
        else {{ mlstrat.double(moment ~ ' - ' ~ fraction) }} / 1000000 + {{ mlstrat.double(fraction) }} / 1000000
    end
{%- endmacro %}

{# The position of the value among the levels, or -1. Unlike a cast, concat keeps the padding of a
   char column, which predict sees too. #}
{% macro level_input(covariate, column) -%}
case
        when {{ column }} is null then {{ covariate.levels.index(none) if none in covariate.levels else -1 }}
        when {{ mlstrat.type_family(column) }} in ('number', 'time') then {{ mlstrat.changed_kind(covariate.name, 'text') }}
        {% for level in covariate.levels if level is not none %}
        when concat({{ column }}, '') = {{ mlstrat.literal(level) }} then {{ loop.index0 }}
        {% endfor %}
        else -1
    end
{%- endmacro %}

{% macro changed_kind(name, kind) -%}
{{ mlstrat.fail(mlstrat.literal('mlstrat: ' ~ name ~ ' held ' ~ kind ~ ' when the model was fitted, but does not here. Cast it, or refit the model.')) }}
{%- endmacro %}
