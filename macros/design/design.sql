{# The arguments of assign, checked and completed.

   `cycle` is the length of the shortest run of labels with the exact shares. `block_size` is
   none unless the cohort is cut into blocks of one size. A group with fewer than `smallest`
   units cannot fill a block. `groups` are the query's columns that units are blocked apart by.
   `formed` is the table of blocks that Python formed, if it did: see formed.sql. #}
{% macro design(unit, seed, score, arms, weights, block_size, n_blocks, within, cluster, bins=none, match=[], blocking='auto', formed=none) %}
    {% set unit = mlstrat.column_name('unit', unit) %}
    {% set seed = mlstrat.seed_prefix(seed) %}
    {% set score = mlstrat.optional_column_name('score', score) %}
    {% set cluster = mlstrat.optional_column_name('cluster', cluster) %}
    {% set names = mlstrat.arm_names(arms) %}
    {% set shares = mlstrat.lowest_terms(mlstrat.arm_weights(arms, weights, names | length)) %}
    {% set cycle = shares | sum %}

    {% set match = mlstrat.column_list('match', match) %}
    {% set blocking = mlstrat.blocking_method(blocking, match) %}
    {% set is_matched = blocking in ['mahalanobis', 'proximity', 'kmeans'] %}
    {% if is_matched and n_blocks is not none %}
        {% do mlstrat.refuse('The blocking ' ~ blocking ~ ' forms blocks of one size. Give block_size instead of n_blocks.') %}
    {% endif %}

    {% set within = mlstrat.column_list('within', within) %}
    {% set bins = mlstrat.quantile_bins(bins) %}
    {% set groups = mlstrat.numbered('within_', within) %}
    {% do groups.extend(mlstrat.numbered('bin_', bins.columns)) %}
    {% if formed is not none %}{% do groups.append('formed_block') %}{% endif %}

    {% set default_size = cycle * (2 if shares | min == 1 else 1) %}
    {% set size = none %}
    {% if block_size is not none %}
        {% set size = mlstrat.whole_number('block_size', block_size, 2, 1000000000) %}
        {% if n_blocks is not none %}
            {% do mlstrat.refuse('Give block_size or n_blocks, not both.') %}
        {% elif size % cycle != 0 %}
            {% do mlstrat.refuse('block_size ' ~ size ~ ' cannot be split ' ~ shares | join(':') ~ ' between the arms. Use a multiple of ' ~ cycle ~ '.') %}
        {% endif %}
    {% elif n_blocks is none and (score is not none or is_matched) %}
        {% set size = default_size %}
    {% endif %}

    {{ return({
        'unit': unit,
        'seed': seed,
        'score': score,
        'arms': names,
        'weights': shares,
        'cycle': cycle,
        'block_size': size,
        'default_size': default_size,
        'n_blocks': none if n_blocks is none else mlstrat.whole_number('n_blocks', n_blocks, 1, 1000000000),
        'smallest': cycle if size is none else size,
        'within': within,
        'binned': bins.columns,
        'bin_counts': bins.counts,
        'match': match,
        'blocking': blocking,
        'formed': formed,
        'groups': groups,
        'cluster': cluster,
        'adds_score': score is none or score | lower != 'score',
        'adds_cluster': cluster is not none and cluster | lower != 'cluster'
    }) }}
{% endmacro %}

{% macro blocking_method(blocking, match) %}
    {% set given = mlstrat.one_of('blocking', blocking, ['auto', 'rank', 'mahalanobis', 'proximity', 'kmeans', 'propensity']) %}
    {% set method = given if given != 'auto' else 'mahalanobis' if match | length > 0 else 'rank' %}
    {% if method == 'mahalanobis' and match | length == 0 %}
        {% do mlstrat.refuse('The blocking mahalanobis needs the columns to match on. Give them as match.') %}
    {% elif method not in ['mahalanobis', 'kmeans'] and match | length > 0 %}
        {% do mlstrat.refuse('The blocking ' ~ method ~ ' does not read match. Leave one of them out.') %}
    {% endif %}
    {{ return(method) }}
{% endmacro %}
