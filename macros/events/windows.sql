{# The checked arguments of unit_table, and the `columns` that it adds. #}
{% macro windows(unit, time, values, as_of, lookback, horizon, through, prefix) %}
    {% set unit = mlstrat.column_name('unit', unit) %}
    {% set time = mlstrat.column_name('time', time) %}
    {% set values = mlstrat.column_list('values', values) %}
    {% if as_of is none %}
        {% do mlstrat.refuse('as_of must be a date such as 2026-03-01, a timestamp, or the name of a column of the units.') %}
    {% endif %}
    {% if lookback is none and horizon is none %}
        {% do mlstrat.refuse('Give lookback for the days before as_of, horizon for the days from it, or both.') %}
    {% endif %}
    {% set lookback = 0 if lookback is none else mlstrat.whole_number('lookback', lookback, 1, 36500) %}
    {% set horizon = 0 if horizon is none else mlstrat.whole_number('horizon', horizon, 1, 36500) %}
    {% set last_moment = mlstrat.zoned_text(through | string) %}
    {% if through is not none and last_moment is none %}
        {% do mlstrat.refuse('through must be a date such as 2026-03-01 or a timestamp such as 2026-03-01 09:30:00+01:00, not ' ~ through | string ~ '.') %}
    {% endif %}
    {% if prefix is not string %}
        {% do mlstrat.refuse('prefix must be text, such as orders_.') %}
    {% endif %}

    {% set columns = mlstrat.window_columns(values, lookback, horizon, prefix | string) %}
    {% set names = [] %}
    {% for column in columns %}{% do names.append(column.name | lower) %}{% endfor %}
    {% for name in names %}
        {% if names.index(name) != loop.index0 %}
            {% do mlstrat.refuse('These values would give two columns named ' ~ name ~ '. Rename the column of the events that it is named after.') %}
        {% endif %}
    {% endfor %}
    {{ return({
        'unit': unit, 'time': time, 'amounts': values, 'lookback': lookback, 'horizon': horizon,
        'as_of': as_of | string, 'cutoff': mlstrat.zoned_text(as_of | string), 'through': last_moment,
        'columns': columns, 'names': names
    }) }}
{% endmacro %}

{# Each added column's `name`, its `total` over a unit's events, and what it is for a unit
   `without` any. An event's `elapsed` is in microseconds from the cut-off. #}
{% macro window_columns(values, lookback, horizon, prefix) %}
    {% set spans = [] %}
    {% if lookback > 0 %}
        {% do spans.append({'suffix': '_pre', 'first': '-' ~ mlstrat.days(lookback), 'last': '-1'}) %}
    {% endif %}
    {% for days in [7, 30, 90] %}
        {% if days < lookback %}
            {% do spans.append({'suffix': '_' ~ days ~ 'd_pre', 'first': '-' ~ mlstrat.days(days), 'last': '-1'}) %}
        {% endif %}
    {% endfor %}
    {% if horizon > 0 %}
        {% do spans.append({'suffix': '', 'first': '0', 'last': (mlstrat.days(horizon) - 1) | string}) %}
    {% endif %}

    {% set columns = [] %}
    {% for span in spans %}
        {% do columns.append({'name': prefix ~ 'events' ~ span.suffix, 'total': 'count(case when elapsed between ' ~ span.first ~ ' and ' ~ span.last ~ ' then 1 end)', 'without': '0'}) %}
        {% for name in values %}
            {# Adding 0 turns the negative zero of some engines into the others' zero. #}
            {% set total = mlstrat.span_sum('amount_' ~ loop.index, 'elapsed', span.first, span.last) ~ ' + 0' %}
            {% do columns.append({'name': prefix ~ name ~ span.suffix, 'total': total, 'without': '0'}) %}
        {% endfor %}
        {% if span.suffix == '_pre' %}
            {% set recency = mlstrat.double('min(case when elapsed < 0 then -elapsed end)') ~ ' / ' ~ mlstrat.days(1) %}
            {% do columns.append({'name': prefix ~ 'recency_pre', 'total': recency, 'without': lookback | string}) %}
        {% endif %}
    {% endfor %}
    {{ return(columns) }}
{% endmacro %}

{# Days of 24 hours, in microseconds. #}
{% macro days(count) %}{{ return(count * 86400000000) }}{% endmacro %}

{# An ISO date or timestamp written out with seconds and a zone, UTC unless it names another, so
   that every engine and session reads the same moment. None for any other text. #}
{% macro zoned_text(text) %}
    {% set shape = text | replace('T', ' ') | replace('+', '-')
        | replace('1', '0') | replace('2', '0') | replace('3', '0') | replace('4', '0') | replace('5', '0')
        | replace('6', '0') | replace('7', '0') | replace('8', '0') | replace('9', '0') %}
    {# A fraction of a second has up to nine digits. #}
    {% set shape = shape | replace('.0000', '.0') | replace('.0000', '.0') | replace('.000', '.0') | replace('.00', '.0') | replace('.0', '') %}
    {% set clock = '0000-00-00 00:00:00' %}
    {% set zoned = none %}
    {% if shape == '0000-00-00' %}
        {% set zoned = text ~ ' 00:00:00Z' %}
    {% elif shape == '0000-00-00 00:00' %}
        {% set zoned = text ~ ':00Z' %}
    {% elif shape == clock %}
        {% set zoned = text ~ 'Z' %}
    {% elif shape in [clock ~ 'Z', clock ~ '-00', clock ~ '-0000', clock ~ '-00:00'] %}
        {% set zoned = text %}
    {% endif %}
    {{ return(zoned) }}
{% endmacro %}
