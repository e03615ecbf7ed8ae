{# What unit_table refuses in its two tables, in the order in which it is reported. #}
{% macro unit_table_faults(windows) %}
    {% set rules = [mlstrat.stable_id_rule('unit', windows.unit)] %}
    {% if windows.cutoff is none %}
        {% do rules.extend(mlstrat.time_rules('as_of', 'cutoff', windows.as_of)) %}
    {% endif %}
    {{ return(
        [mlstrat.taken_column_fault(windows.names), mlstrat.no_rows_fault()]
        + mlstrat.input_faults(windows.unit, rules)
        + [mlstrat.calendar_fault(), mlstrat.id_type_fault(windows.unit), mlstrat.open_horizon_fault(windows), mlstrat.event_fault(windows)]
    ) }}
{% endmacro %}

{# `position` is what the query computed from the time in `column`. #}
{% macro time_rules(column, position, name) %}
    {{ return([
        mlstrat.rule(column ~ ' is null', name ~ ' is NULL', 'Give every row a time, or remove those rows.'),
        mlstrat.rule(mlstrat.type_family(column) ~ " <> 'time'", name ~ ' is a number, text or another type that is not a date or timestamp,', 'Cast it to one of those.'),
        mlstrat.rule(position ~ ' is null', name ~ ' is infinite', 'Give every row a real time, or remove those rows.')
    ]) }}
{% endmacro %}

{# Follows the column's name. #}
{% macro taken_column_message() %}
    {{ return(' is already a column of the units, and unit_table would add another. Rename or drop it, or set prefix. For outcomes alone, give horizon and no lookback.') }}
{% endmacro %}

{% macro taken_column_fault(names) %}
    select name || {{ mlstrat.literal(mlstrat.taken_column_message()) }} as message
    from ({{ mlstrat.column_names('mlstrat_units') }}) as names
    where lower(name) in ({% for name in names %}{{ mlstrat.literal(name) }}{{ '' if loop.last else ', ' }}{% endfor %})
{%- endmacro %}

{% macro calendar_fault() %}
    select case when cutoff is null then 'as_of' else 'through' end || ' is not on the calendar. Write it as year-month-day.' as message
    from (select cutoff, data_end from input limit 1) as any_unit
    where cutoff is null or data_end is null
{%- endmacro %}

{# Matching 7 with '007', or a date with its midnight, or failing to, would be a guess. #}
{% macro id_type_fault(unit) %}
    {% set family = mlstrat.type_family('unit') %}
    {% set family = 'case when ' ~ family ~ " <> 'time' then " ~ family ~ ' when ' ~ mlstrat.is_stable_id('unit') ~ " then 'date' else 'timestamp' end" %}
    select
        {{ mlstrat.literal(unit ~ ' is of type ') }} || u.family || ' in the units (for example ' || u.example || ') but '
            || e.family || ' in the events (for example ' || e.example || '). Cast one to the type of the other.' as message
    from (select {{ family }} as family, {{ mlstrat.text('unit') }} as example from input limit 1) as u
    cross join (select {{ family }} as family, {{ mlstrat.text('unit') }} as example from mlstrat_events limit 1) as e
    where u.family <> e.family
{%- endmacro %}

{% macro open_horizon_fault(windows) %}
    select
        'The horizon of {{ windows.horizon }} days ends after ' || {{ mlstrat.literal('now' if windows.through is none else windows.through) }}
            || ' for all ' || {{ mlstrat.with_commas('count(*)') }} || ' units (the earliest as_of is ' || {{ mlstrat.text('min(as_of)') }}
            || '). Wait, or shorten horizon. For a cohort that has no outcomes yet, leave horizon out.' as message
    from input
    having (select count(*) from observed) = 0
{%- endmacro %}

{# A unit has many events, so only the rules for single rows apply to them. #}
{% macro event_fault(windows) %}
    {% set rules = mlstrat.time_rules('moment', 'elapsed', windows.time) %}
    {# Only a date is ten characters long. #}
    {% do rules.append(mlstrat.rule(
        'elapsed % ' ~ mlstrat.days(1) ~ ' <> 0 and length(' ~ mlstrat.text('moment') ~ ') = 10',
        windows.time ~ ' is a date, but as_of is not midnight in UTC,',
        "That day's events could be before or after it. Cast as_of to a date, or give the events a timestamp."
    )) %}
    {% for name in windows.amounts %}
        {% do rules.extend(mlstrat.number_rules('value_' ~ loop.index, name)) %}
    {% endfor %}
    with input as (select * from counted)
    select 'Among the events that may count, ' || message as message
    from (
{{ mlstrat.input_faults(windows.unit, rules)[0] }}
    ) as broken_event
{%- endmacro %}
