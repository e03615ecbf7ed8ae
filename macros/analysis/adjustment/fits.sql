{# One list of covariates for all the metrics, or one for each. #}
{% macro covariate_lists(metrics, covariates) %}
    {% set lists = [] %}
    {% if covariates is mapping %}
        {% for metric in covariates.keys() %}
            {% if metric not in metrics %}
                {% do mlstrat.refuse('covariates has an entry for ' ~ metric ~ ', which is not among the metrics.') %}
            {% endif %}
        {% endfor %}
        {% for metric in metrics %}
            {% do lists.append({'metrics': [loop.index], 'names': mlstrat.column_list('covariates', covariates.get(metric))}) %}
        {% endfor %}
    {% else %}
        {% do lists.append({'metrics': range(1, metrics | length + 1) | list, 'names': mlstrat.column_list('covariates', covariates)}) %}
    {% endif %}
    {% for list in lists %}
        {% if list.names | length > 30 %}
            {% do mlstrat.refuse('A metric takes at most 30 covariates, not ' ~ list.names | length ~ '. Use fewer, or the method cross_estimation from Python.') %}
        {% endif %}
    {% endfor %}
    {{ return(lists) }}
{% endmacro %}

{# A fit's `columns` are made from its `sources`. Under attrition each metric is observed on its
   own units, and so has its own copy of each. #}
{% macro fits(lists, names, has_score, has_attrition) %}
    {% set fits = [] %}
    {% for list in lists %}
        {% set sources = [] %}
        {% for name in list.names %}{% do sources.append('x' ~ (names.index(name) + 1)) %}{% endfor %}
        {% do sources.extend(['x0'] if has_score else []) %}
        {% for metric in list.metrics %}
            {% if has_attrition or loop.first %}
                {% set suffix = '_' ~ metric if has_attrition else '' %}
                {% set columns = [] %}
                {% for source in sources %}{% do columns.append(source ~ suffix) %}{% endfor %}
                {% do fits.append({'metrics': [metric] if has_attrition else list.metrics, 'names': list.names, 'sources': sources, 'columns': columns, 'score': 'x0' ~ suffix}) %}
            {% endif %}
        {% endfor %}
    {% endfor %}
    {{ return(fits) }}
{% endmacro %}

{# A regression's SQL grows with the square of its covariates. #}
{% macro limit_fits(fits) %}
    {% set squares = [] %}
    {% for fit in fits %}{% do squares.append((fit.names | length) ** 2) %}{% endfor %}
    {% if squares | sum > 18000 %}
        {% do mlstrat.refuse('Here each metric has a regression of its own, and their squared numbers of covariates sum to ' ~ squares | sum ~ '. The limit is 18000, as for 20 metrics with 30 each. Analyse fewer metrics at a time.') %}
    {% endif %}
{% endmacro %}
