{# Arguments are checked while the SQL is written. Numbers and choices reach it only through
   these macros, and names and labels only through quote and literal. #}

{% macro refuse(message) %}
    {% do exceptions.raise_compiler_error('mlstrat: ' ~ message) %}
{% endmacro %}

{# A label, seed or number as the text that SQL would make of it. #}
{% macro as_text(value) %}
    {% set text = value | string %}
    {% if value is boolean %}
        {% set text = text | lower %}
    {% elif value is float and value | float == value | int %}
        {% set text = value | int | string %}
    {% endif %}
    {{ return(text) }}
{% endmacro %}

{# One name, several or none, as a list of text without repeats. #}
{% macro name_list(argument, value) %}
    {% set names = [] %}
    {% if value is string %}
        {% set names = [value | string] %}
    {% elif value is sequence and value is not mapping %}
        {% set names = value | map('string') | list %}
    {% elif value is not none %}
        {% do mlstrat.refuse(argument ~ ' must be a name or a list of names, not ' ~ value | string ~ '.') %}
    {% endif %}
    {% if names | length > 10000 %}
        {% do mlstrat.refuse(argument ~ ' lists ' ~ names | length ~ ' names, and the limit is 10000. Give names, not a column of values.') %}
    {% endif %}
    {% for name in names %}
        {% if names.index(name) != loop.index0 %}
            {% do mlstrat.refuse(argument ~ ' lists ' ~ name ~ ' twice. List each once.') %}
        {% endif %}
    {% endfor %}
    {{ return(names) }}
{% endmacro %}

{% macro column_list(argument, value) %}
    {% set names = mlstrat.name_list(argument, value) %}
    {% if '' in names %}
        {% do mlstrat.refuse(argument ~ ' holds an empty name, which SQL cannot spell. Rename that column.') %}
    {% endif %}
    {{ return(names) }}
{% endmacro %}

{% macro column_name(argument, value) %}
    {% if value is not string or value | string == '' %}
        {% do mlstrat.refuse(argument ~ ' must be the name of one column.') %}
    {% endif %}
    {{ return(value | string) }}
{% endmacro %}

{% macro optional_column_name(argument, value) %}
    {{ return(none if value is none else mlstrat.column_name(argument, value)) }}
{% endmacro %}

{% macro whole_number(argument, value, least, most) %}
    {% set text = mlstrat.as_text(value) %}
    {% set number = text | int %}
    {% if value is none or number | string != text or number < least or number > most %}
        {% do mlstrat.refuse(argument ~ ' must be a whole number from ' ~ least ~ ' to ' ~ most ~ ', not ' ~ text ~ '.') %}
    {% endif %}
    {{ return([[number, least] | max, most] | min) }}
{% endmacro %}

{% macro one_of(argument, value, choices) %}
    {% if value is none or value | string not in choices %}
        {% do mlstrat.refuse(argument ~ ' must be one of ' ~ choices | join(', ') ~ '; not ' ~ value | string ~ '.') %}
    {% endif %}
    {{ return(value | string) }}
{% endmacro %}

{# The significance level, as SQL. #}
{% macro level(alpha) %}
    {% if not (alpha | float >= 1e-12 and alpha | float < 0.5) %}
        {% do mlstrat.refuse('alpha must be a number above 0 and below 0.5, not ' ~ alpha | string ~ '. For 95% intervals give 0.05.') %}
    {% endif %}
    {{ return(mlstrat.double("'" ~ alpha | float ~ "'")) }}
{% endmacro %}

{# What goes before an id when it is hashed, as SQL. #}
{% macro seed_prefix(seed) %}
    {% if not (seed is string or seed is integer) or seed | string == '' %}
        {% do mlstrat.refuse('seed must be text or an integer, such as the name of the experiment. Experiments that shared a seed would share their arms.') %}
    {% endif %}
    {{ return(mlstrat.literal(seed | string ~ ':')) }}
{% endmacro %}

{# What the query calls the users' columns, so that their names cannot collide with its own. #}
{% macro numbered(prefix, names) %}
    {% set columns = [] %}
    {% for name in names %}{% do columns.append(prefix ~ loop.index) %}{% endfor %}
    {{ return(columns) }}
{% endmacro %}
