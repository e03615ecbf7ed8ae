{# Data is checked inside the query. A fault is a query that gives a `message` when something is
   wrong, and no row otherwise. #}

{# The step `name` stops the query with the first fault in the list. Later steps read it through
   `passed`, in a filter: an engine would skip a column that the caller does not select. The last
   select reads it too, since a join that finds one side empty may never run the other. #}
{% macro guard_step(name, faults) %}
{{ name }} {{ mlstrat.as_materialized() }} (
    select count({{ mlstrat.fail("'mlstrat: ' || message") }}) = 0 as passed
    from (
        select message
        from (
        {% for fault in faults %}
            {{ '' if loop.first else 'union all ' }}select {{ loop.index }} as priority, message from (
{{ fault }}
            ) as fault
        {% endfor %}
        ) as faults
        order by priority asc, message asc
        limit 1
    ) as first_fault
)
{%- endmacro %}

{% macro passed(guard) %}(select passed from {{ guard }}){% endmacro %}

{% macro no_rows_fault() %}
    select 'The table has no rows. Check the filters and joins that made it.' as message
    from input
    having count(*) = 0
{%- endmacro %}

{# Faults of the step `input`, whose ids are in `unit`: a row that breaks one of the `rules`, and
   repeated units. #}
{% macro input_faults(unit, rules) %}
    {% set rules = mlstrat.id_rules('unit', unit) + rules %}
    {% set rows = mlstrat.with_commas('(select count(*) from input)') %}
    {% set broken_rule %}
    select
        case broken
        {% for rule in rules %}
            when {{ loop.index }} then {{ mlstrat.literal(rule.problem ~ ' in ') }} || extent || {{ mlstrat.literal('. ' ~ rule.fix) }}
        {% endfor %}
        end as message
    from (
        select
            broken,
            {{ mlstrat.with_commas('count(*)') }} || ' of ' || {{ rows }} || ' rows'
                || coalesce({{ mlstrat.literal(' (for example at ' ~ unit ~ ' ') }} || min({{ mlstrat.text('unit') }}) || ')', '') as extent
        from (
            select
                unit,
                case
                {% for rule in rules %}
                    when {{ rule.condition }} then {{ loop.index }}
                {% endfor %}
                end as broken
            from input
        ) as judged
        where broken is not null
        group by broken
        order by broken asc
        limit 1
    ) as first_broken
    {%- endset %}
    {% set repeated %}
    select
        {{ mlstrat.literal(unit ~ ' repeats in ') }} || {{ mlstrat.with_commas('sum(copies - 1)') }} || ' of ' || {{ rows }}
            || ' rows (for example ' || min({{ mlstrat.text('unit') }}) || '). Aggregate to one row per unit first.' as message
    from (select unit, count(*) as copies from {{ mlstrat.possible_repeats('input', 'unit') }} group by unit having count(*) > 1) as repeats
    having count(*) > 0
    {%- endset %}
    {{ return([broken_rule, repeated]) }}
{% endmacro %}

{# Rules name a `condition` that no row may meet, the `problem` and its `fix`. `column` is the
   column of `input`, and `name` is what the user calls it. #}
{% macro rule(condition, problem, fix) %}
    {{ return({'condition': condition, 'problem': problem, 'fix': fix}) }}
{% endmacro %}

{% macro id_rules(column, name) %}
    {{ return([
        mlstrat.rule(column ~ ' is null', name ~ ' is NULL', 'Give every row an id, or remove those rows.'),
        mlstrat.rule(mlstrat.is_inexact_id(column), name ~ ' is fractional, or too large for a float to hold exactly,', 'Store ids as integers or text.')
    ]) }}
{% endmacro %}

{# The id is hashed as text, and the text of a time or a list depends on the engine. #}
{% macro stable_id_rule(column, name) %}
    {{ return(mlstrat.rule('not ' ~ mlstrat.is_stable_id(column), name ~ ' is not an integer, text, a UUID or a date', 'Cast it to text.')) }}
{% endmacro %}

{% macro number_rules(column, name) %}
    {{ return([
        mlstrat.rule(column ~ ' is not null and not ' ~ mlstrat.is_numeric(column), name ~ ' is text, or another type that is not numeric,', 'Cast it to a number.'),
        mlstrat.rule('not abs(' ~ mlstrat.number(column) ~ ') <= 1e60', name ~ ' is NaN, infinite or beyond 1e60', 'Replace those values with ordinary numbers.')
    ]) }}
{% endmacro %}

{% macro score_rules(column, name) %}
    {{ return(mlstrat.number_rules(column, name) + [
        mlstrat.rule(column ~ ' is null', name ~ ' is NULL', 'Give every unit a score, or do without one.')
    ]) }}
{% endmacro %}

{% macro outcome_rules(column, name) %}
    {{ return(mlstrat.number_rules(column, name) + [
        mlstrat.rule(column ~ ' is null', name ~ ' is NULL', 'If NULL means zero, fill it in; if it means not observed, remove those rows.')
    ]) }}
{% endmacro %}

{# A fault for clusters whose members differ in any of the `columns` of `input`. #}
{% macro split_cluster_fault(cluster, columns, what) %}
    select
        {{ mlstrat.literal('Members of a cluster differ in ' ~ what ~ ' for ') }} || {{ mlstrat.with_commas('count(*)') }}
            || {{ mlstrat.literal(' values of ' ~ cluster ~ ' (for example ') }} || min({{ mlstrat.text('cluster_id') }})
            || '). A cluster is randomized whole, so give its members the same value.' as message
    from (
        select cluster_id
        from (select distinct cluster_id, {{ columns | join(', ') }} from input) as parts
        group by cluster_id
        having count(*) > 1
    ) as split
    having count(*) > 0
{%- endmacro %}
