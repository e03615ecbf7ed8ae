{# The arguments that only analyze has. Each of the `dimensions` is cut into segments. #}
{% macro readouts(exposed, received, by, score_quantiles, score) %}
    {% set exposed = mlstrat.optional_column_name('exposed', exposed) %}
    {% set received = mlstrat.optional_column_name('received', received) %}
    {% set by = mlstrat.column_list('by', by) %}
    {% set quantiles = 0 if score_quantiles is none else mlstrat.whole_number('score_quantiles', score_quantiles, 2, 20) %}
    {% if quantiles > 0 and score is none %}
        {% do mlstrat.refuse('score_quantiles needs the score. Set score to its column.') %}
    {% endif %}
    {% set dimensions = by + (['score quantile'] if quantiles > 0 else []) %}
    {{ return({
        'exposed': exposed,
        'received': received,
        'flags': ([] if exposed is none else [exposed]) + ([] if received is none else [received]),
        'by': by,
        'quantiles': quantiles,
        'ranked_on': mlstrat.optional_column_name('score', score),
        'dimensions': dimensions,
        'has_segments': dimensions | length > 0,
        'has_subsets': dimensions | length > 0 or exposed is not none
    }) }}
{% endmacro %}

{% macro no_readouts() %}{{ return(mlstrat.readouts(none, none, none, none, none)) }}{% endmacro %}
