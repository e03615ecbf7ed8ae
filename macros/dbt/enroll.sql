{# A whole model: the assignments, to which each run appends the cohort's new units as a wave. #}
{% macro enroll(cohort, unit=none, seed=none, score='score', arms=['control', 'treatment'], weights=none, block_size=none, n_blocks=none, within=[], cluster=none, bins=none, match=[], blocking='auto') %}
    {% do mlstrat.append_only() %}
    {% do mlstrat.one_run_at_a_time() %}
    {% set existing = mlstrat.existing_table() %}
    {% set enrolled = none if existing is none else mlstrat.earlier_waves(existing, mlstrat.column_name('unit', unit), mlstrat.optional_column_name('cluster', cluster)) %}
    {# An ephemeral model exists only inside the finished query, so it cannot be inspected. #}
    {% if existing is not none and '__dbt__cte__' not in cohort | string %}{% do mlstrat.require_room(cohort, existing) %}{% endif %}
    {% set wave = mlstrat.runnable(mlstrat.next_wave(cohort, enrolled, unit, seed, score, arms, weights, block_size, n_blocks, within, cluster, bins, match, blocking)) %}
    {{ return(wave if existing is none else mlstrat.appendable(wave, existing)) }}
{% endmacro %}

{# Configures the model so that dbt never rewrites a row. This overrides the project's settings
   and a config() above the call. One below it would win, and is refused. #}
{% macro append_only() %}
    {% set settings = {'materialized': 'incremental', 'incremental_strategy': 'append', 'full_refresh': false, 'on_schema_change': 'append_new_columns'} %}
    {% do config(settings.copy()) %}
    {% for name, value in settings.items() if execute and config.get(name) != value %}
        {% do mlstrat.refuse(model.name ~ ' has ' ~ name ~ ' set to ' ~ config.get(name) ~ ', which could move or lose assigned units. '
            ~ 'Remove that setting, and let mlstrat.enroll be the whole model: it sets ' ~ name ~ ' to ' ~ value ~ ' itself.') %}
    {% endfor %}
{% endmacro %}

{# The rows of `existing` for next_wave. Those that assign made have no wave, and are the first. #}
{% macro earlier_waves(existing, unit, cluster) %}
    {% set ids = [unit] if cluster is none else [unit, cluster] %}
    {% do mlstrat.require_columns(existing, ids + ['block', 'arm', 'probability'], 'Restore the arguments that made it, and let mlstrat.enroll be the whole model. To start a new experiment, drop the table.') %}
    {% set columns = mlstrat.lower_case_columns(existing) %}
    {% if not mlstrat.has_same_clusters(existing, columns, cluster) %}
        {% do mlstrat.refuse('The units in ' ~ existing ~ ' were randomized with another cluster argument. Restore it. To start a new experiment, drop the table.') %}
    {% endif %}
    (select {% for name in ids | unique %}t.{{ mlstrat.quote(name) }}, {% endfor %}t.block, t.arm, t.probability, {{ 'coalesce(t.wave, 1)' if 'wave' in columns else '1' }} as wave from {{ existing }} as t)
{% endmacro %}

{% macro has_same_clusters(existing, columns, cluster) %}
    {% if cluster is none or 'cluster' not in columns %}
        {{ return(cluster is none and 'cluster' not in columns) }}
    {% endif %}
    {% set differing %}
    select count(*) from {{ existing }} as t
    where {{ mlstrat.label('t.' ~ mlstrat.quote(cluster)) }} is distinct from {{ mlstrat.label('t.' ~ mlstrat.quote('cluster')) }}
    {% endset %}
    {{ return(run_query(differing)[0][0] == 0) }}
{% endmacro %}

{# An append casts to the table's types, and would round a fraction or read '007' as 7 in silence. #}
{% macro require_room(cohort, existing) %}
    {% set present = get_columns_in_query('select * from ' ~ cohort ~ ' as t') | map('lower') | list %}
    {% set checks = [] %}
    {% for column in adapter.get_columns_in_relation(existing) if column.name | lower in present and modules.re.fullmatch('(?i)u?(tiny|small|big|huge)?int(eger)?|real|float|(decimal|numeric).*', column.data_type) %}
        {% set value = 't.' ~ mlstrat.quote(column.name) %}
        {% set stored = 'cast(' ~ value ~ ' as ' ~ column.data_type ~ ')' %}
        {% do checks.append('when ' ~ value ~ ' is not null and (not ' ~ mlstrat.is_numeric(value) ~ ' or ' ~ mlstrat.number(value) ~ ' <> ' ~ mlstrat.number(stored) ~ ') then '
            ~ mlstrat.literal(column.name ~ ' is ' ~ column.data_type)) %}
    {% endfor %}
    {% set problem = run_query('select min(case ' ~ checks | join(' ') ~ ' end) from ' ~ cohort ~ ' as t')[0][0] if checks else none %}
    {% if problem %}
        {% do mlstrat.refuse(problem ~ ' in ' ~ existing ~ ", which cannot hold the cohort's values. Alter that column's type, or cast it in the cohort.") %}
    {% endif %}
{% endmacro %}
