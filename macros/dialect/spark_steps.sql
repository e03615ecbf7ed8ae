{# Takes a WITH clause apart, for dbt and for Python alike. `re` is Python's module. #}

{# The named steps, and the query after them. #}
{% macro spark_split_steps(query, re) %}
    {% set head = re.compile('\\s*(?:with\\b|,)\\s*(\\w+) as (/\\* materialized \\*/ )?') %}
    {# Text, quoted names and comments are matched whole, so that brackets inside them do not count. #}
    {% set tokens = re.finditer('[()]|\'(?:[^\'\\\\]|\\\\.)*\'|"(?:[^"\\\\]|\\\\.)*"|`[^`]*`|--[^\\n]*|/\\*.*?\\*/', query, re.DOTALL) %}
    {% set steps = [] %}
    {% set at = namespace(depth=0, rest=0, head=none, is_done=false) %}
    {% for token in tokens if not at.is_done %}
        {% if token[0] == '(' %}
            {% if at.depth == 0 %}
                {% set at.head = head.fullmatch(query, at.rest, token.start()) %}
                {% set at.is_done = at.head is none %}
            {% endif %}
            {% set at.depth = at.depth + 1 %}
        {% elif token[0] == ')' %}
            {% set at.depth = at.depth - 1 %}
            {% if at.depth == 0 %}
                {% do steps.append({'name': at.head[1], 'is_materialized': at.head[2] is not none, 'body': query[at.head.end() + 1:token.start()]}) %}
                {% set at.rest = token.end() %}
            {% endif %}
        {% endif %}
    {% endfor %}
    {{ return([steps, query[at.rest:]]) }}
{% endmacro %}

{# The query, after those of the steps that it may need. #}
{% macro spark_with_steps(definitions, query, re) %}
    {% set words = re.findall('\\w+', query) %}
    {% set needed = [] %}
    {% for name, body in definitions.items() | list | reverse %}
        {% if name in words %}
            {% do words.extend(re.findall('\\w+', body)) %}
            {% do needed.insert(0, name ~ ' as (' ~ body ~ ')') %}
        {% endif %}
    {% endfor %}
    {{ return('with ' ~ needed | join(',\n') ~ '\n' ~ query if needed else query) }}
{% endmacro %}
