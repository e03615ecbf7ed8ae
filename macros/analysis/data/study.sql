{# The arguments that analyze and randomization_test share, checked and completed.

   Inside the query the metrics are y1, y2, ... and the covariates x1, x2, ..., so users' names
   appear only in `input` and in messages. The score is x0. A `fit` is one regression: the
   metrics, by number, that share a list of covariates. #}
{% macro study(unit, metrics, arm, control, block, score, covariates, cluster, missing) %}
    {% set metrics = mlstrat.name_list('metrics', metrics) %}
    {% if metrics | length == 0 or metrics | length > 200 %}
        {% do mlstrat.refuse('metrics must name from 1 to 200 columns, not ' ~ metrics | length ~ '.') %}
    {% endif %}
    {% if control is none %}
        {% do mlstrat.refuse('control must be the label of the control arm.') %}
    {% endif %}
    {% set score = mlstrat.optional_column_name('score', score) %}
    {% set lists = mlstrat.covariate_lists(metrics, covariates) %}

    {% set listed = [] %}
    {% for list in lists %}{% do listed.extend(list.names) %}{% endfor %}
    {% set names = [] %}
    {% for name in listed %}
        {% if listed.index(name) == loop.index0 %}{% do names.append(name) %}{% endif %}
    {% endfor %}
    {% set outcomes = metrics | map('lower') | list %}
    {% for name in names + ([] if score is none else [score]) %}
        {% if name | lower in outcomes %}
            {% do mlstrat.refuse(name ~ ' is a metric, so it cannot also be a covariate or the score. Adjust only for what was measured before assignment.') %}
        {% endif %}
    {% endfor %}

    {% set score_column = [] if score is none else ['x0'] %}
    {% set fits = [] %}
    {% for list in lists %}
        {% set columns = [] %}
        {% for name in list.names %}{% do columns.append('x' ~ (names.index(name) + 1)) %}{% endfor %}
        {% do fits.append({'metrics': list.metrics, 'names': list.names, 'columns': columns + score_column}) %}
    {% endfor %}

    {{ return({
        'unit': mlstrat.column_name('unit', unit),
        'metrics': metrics,
        'arm': mlstrat.column_name('arm', arm),
        'control': mlstrat.as_text(control),
        'block': mlstrat.optional_column_name('block', block),
        'score': score,
        'covariates': names,
        'cluster': mlstrat.optional_column_name('cluster', cluster),
        'missing': mlstrat.one_of('missing', missing, ['error', 'zero']),
        'fits': fits,
        'outcomes': mlstrat.numbered('y', metrics),
        'predictors': mlstrat.numbered('x', names) + score_column
    }) }}
{% endmacro %}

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
            {% do lists.append({'metrics': [loop.index], 'names': mlstrat.name_list('covariates', covariates.get(metric))}) %}
        {% endfor %}
    {% else %}
        {% do lists.append({'metrics': range(1, metrics | length + 1) | list, 'names': mlstrat.name_list('covariates', covariates)}) %}
    {% endif %}
    {% for list in lists %}
        {% if list.names | length > 30 %}
            {% do mlstrat.refuse('A metric takes at most 30 covariates, not ' ~ list.names | length ~ '. Use fewer, or fit a model on them and pass its score.') %}
        {% endif %}
    {% endfor %}
    {{ return(lists) }}
{% endmacro %}

{% macro without_adjustment(study) %}
    {{ return(mlstrat.study(study.unit, study.metrics, study.arm, study.control, study.block, none, none, study.cluster, study.missing)) }}
{% endmacro %}

{# The name of the metric whose number is in `column`. #}
{% macro metric_name(column, study) -%}
case {{ column }}{% for name in study.metrics %} when {{ loop.index }} then {{ mlstrat.literal(name) }}{% endfor %} end
{%- endmacro %}
