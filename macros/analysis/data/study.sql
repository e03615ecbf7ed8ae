{# The arguments that analyze and randomization_test share, checked and completed.

   Inside the query the metrics are y1, y2, ..., a ratio's denominator is w<metric>, and the
   covariates are x1, x2, ..., so users' names appear only in `renamed` and in messages. The score is
   x0. A `fit` is one regression: the metrics, by number, that share a list of covariates. #}
{% macro study(unit, metrics, arm, control, block, score, covariates, cluster, missing, ratios, cap, readouts, learned, adjusts) %}
    {% set control = mlstrat.control_label(control) %}
    {% if cap is not none and not (cap | float > 0.5 and cap | float < 1) %}
        {% do mlstrat.refuse('cap must be a quantile above 0.5 and below 1, such as 0.99; not ' ~ cap | string ~ '.') %}
    {% endif %}
    {% set measured = mlstrat.measured_columns(metrics, ratios) %}
    {% set missing = mlstrat.one_of('missing', missing, ['error', 'zero', 'attrition']) %}
    {% set cluster = mlstrat.optional_column_name('cluster', cluster) %}
    {% set score = mlstrat.optional_column_name('score', score) %}
    {% set lists = mlstrat.covariate_lists(measured.metrics, covariates) %}

    {% set listed = [] %}
    {% for list in lists %}{% do listed.extend(list.names) %}{% endfor %}
    {% set names = mlstrat.without_repeats(listed) %}
    {% set afterwards = readouts.flags | map('lower') | list %}
    {% for input in measured.inputs %}{% do afterwards.append(input.name | lower) %}{% endfor %}
    {% for name in names + readouts.by + ([] if score is none else [score]) %}
        {% if name | lower in afterwards %}
            {% do mlstrat.refuse(name ~ ' is a metric or another outcome, so it cannot also be a covariate, a segment or the score. Those must have been measured before assignment.') %}
        {% endif %}
    {% endfor %}
    {% if readouts.received is not none and measured.ratios | length > 0 %}
        {% do mlstrat.refuse('The complier effect is not defined for a ratio. Give its numerator and denominator as metrics, or leave out received.') %}
    {% endif %}

    {% set arm = mlstrat.column_name('arm', arm) %}
    {% set wave_role = mlstrat.wave_role(arm, afterwards, names + ([] if score is none else [score])) %}
    {% set ignores_predictors = not adjusts and (names | length > 0 or score is not none) %}
    {% if not adjusts %}
        {% set score = none %}
        {% set names = [] %}
        {% set lists = mlstrat.covariate_lists(measured.metrics, none) %}
    {% endif %}
    {% set sources = mlstrat.numbered('x', names) + ([] if score is none else ['x0']) %}
    {% set fits = mlstrat.fits(lists, names, score is not none, missing == 'attrition') %}
    {% do mlstrat.limit_fits(fits) %}
    {% set predictors = [] %}
    {% set scores = [] %}
    {% for fit in fits %}
        {% if missing == 'attrition' %}{% do predictors.extend(fit.columns) %}{% endif %}
        {% if score is not none and (loop.first or missing == 'attrition') %}{% do scores.append(fit.score) %}{% endif %}
    {% endfor %}

    {{ return({
        'unit': mlstrat.column_name('unit', unit),
        'metrics': measured.metrics,
        'inputs': measured.inputs,
        'ratios': measured.ratios,
        'arm': arm,
        'wave_role': wave_role,
        'control': control,
        'block': mlstrat.optional_column_name('block', block),
        'score': score,
        'covariates': names,
        'cluster': cluster,
        'missing': missing,
        'cap': none if cap is none else cap | float,
        'readouts': readouts,
        'learned': learned,
        'ignores_predictors': ignores_predictors,
        'fits': fits,
        'outcomes': mlstrat.numbered('y', measured.metrics),
        'sources': sources,
        'predictors': predictors if missing == 'attrition' else sources,
        'scores': scores,
        'is_linearised': cluster is not none or measured.ratios | length > 0 or missing == 'attrition' or readouts.has_subsets
    }) }}
{% endmacro %}

{# The names of the metrics and then of the ratios, the ratios' numbers, and the columns to read. #}
{% macro measured_columns(metrics, ratios) %}
    {% set metrics = mlstrat.column_list('metrics', metrics) %}
    {% if ratios is not none and ratios is not mapping %}
        {% do mlstrat.refuse("ratios must map each name to its numerator and denominator, as in {'order_value': ['revenue', 'orders']}.") %}
    {% endif %}
    {% set ratio_names = ratios.keys() | map('string') | list if ratios is mapping else [] %}
    {% set count = metrics | length + ratio_names | length %}
    {% if count == 0 or count > 200 %}
        {% do mlstrat.refuse('metrics must name from 1 to 200 columns, ratios included, not ' ~ count ~ '.') %}
    {% endif %}
    {% set inputs = [] %}
    {% for name in metrics %}{% do inputs.append({'column': 'y' ~ loop.index, 'name': name, 'metric': loop.index}) %}{% endfor %}
    {% for name in ratio_names %}
        {% set pair = mlstrat.column_list('The ratio ' ~ name, ratios.get(name)) %}
        {% if pair | length != 2 %}
            {% do mlstrat.refuse('The ratio ' ~ name ~ ' must list two columns: its numerator, then its denominator.') %}
        {% elif name in metrics %}
            {% do mlstrat.refuse(name ~ ' is both a metric and a ratio. Give the ratio another name.') %}
        {% endif %}
        {% set number = metrics | length + loop.index %}
        {% do inputs.extend([{'column': 'y' ~ number, 'name': pair[0], 'metric': number}, {'column': 'w' ~ number, 'name': pair[1], 'metric': number}]) %}
    {% endfor %}
    {{ return({'metrics': metrics + ratio_names, 'ratios': range(metrics | length + 1, count + 1) | list, 'inputs': inputs}) }}
{% endmacro %}

{# The name of the metric whose number is in `column`. #}
{% macro metric_name(column, study) -%}
case {{ column }}{% for name in study.metrics %} when {{ loop.index }} then {{ mlstrat.literal(name) }}{% endfor %} end
{%- endmacro %}
