{# The arguments of check, checked and completed. Each metric (an outcome) and each covariate or
   score (a predictor) is a variable: its `item` number, the table's `source` column, the query's
   `column`, and its `name` in findings. #}
{% macro check_arguments(unit, metrics, arm, control, block, score, covariates, cluster, missing, alpha) %}
    {% set metrics = mlstrat.column_list('metrics', metrics) %}
    {% set score = mlstrat.optional_column_name('score', score) %}
    {% set listed = mlstrat.each_once(([] if score is none else [score]) + mlstrat.names_within('covariates', covariates)) %}
    {% set arm = mlstrat.column_name('arm', arm) %}
    {% set is_stored = arm == mlstrat.stored_arm() %}
    {% set outcomes = [] %}
    {% for name in metrics %}
        {% do outcomes.append({'item': loop.index, 'source': name, 'name': name, 'column': 'y' ~ loop.index}) %}
    {% endfor %}
    {% set predictors = [] %}
    {% for name in listed %}
        {% do predictors.append({'item': metrics | length + loop.index, 'source': name, 'name': 'score' if is_stored and name == 'assigned_score' else name, 'column': 'x' ~ loop.index}) %}
    {% endfor %}
    {% if outcomes | length > 200 or predictors | length > (200 if score is none else 201) %}
        {% do mlstrat.refuse('check takes at most 200 metrics and 200 covariates. Check them in parts.') %}
    {% endif %}
    {{ return({
        'unit': mlstrat.column_name('unit', unit),
        'arm': arm,
        'control': mlstrat.literal(mlstrat.control_label(control)),
        'block': mlstrat.optional_column_name('block', block),
        'score': score,
        'cluster': mlstrat.optional_column_name('cluster', cluster),
        'missing': mlstrat.one_of('missing', missing, ['error', 'zero', 'attrition']),
        'alpha': mlstrat.level(alpha),
        'outcomes': outcomes,
        'predictors': predictors,
        'wave_role': mlstrat.wave_role(arm, metrics, listed),
        'is_stored': is_stored
    }) }}
{% endmacro %}

{# From the user's table to `members`, its rows that have an arm, and to their counts.

   A variable is a number there (a predictor that is a time counts seconds), or else has a
   `_category`: its text, or the fact that it is NULL.
   Those who joined a cluster in a later wave were measured under treatment, and have neither. #}
{% macro check_input_steps(data, checked, plan) %}
{% set clustered = checked.cluster is not none %}
{% set dated = mlstrat.with_enrolment('source', checked.wave_role) if clustered else 'source' %}
source {{ mlstrat.as_inlined() }} (
    select * from {{ data }} as t
),
input {{ mlstrat.as_materialized() }} (
    select
        {% for variable in checked.outcomes + checked.predictors %}
        t.{{ mlstrat.quote(variable.source) }} as {{ variable.column }},
        {% endfor %}
        {% if clustered %}
        t.{{ mlstrat.quote(checked.cluster) }} as cluster_id,
        t.mlstrat_enrolled_in as wave,
        {% endif %}
        {{ 't.assigned_probability' if checked.is_stored else mlstrat.double('null') if plan.has_weights else 't.mlstrat_probability' }} as probability,
        {{ '1' if checked.block is none else 't.' ~ mlstrat.quote(checked.block) }} as block,
        {{ mlstrat.label('t.' ~ mlstrat.quote(checked.arm)) }} as arm,
        t.{{ mlstrat.quote(checked.unit) }} as unit
    from {{ dated if checked.is_stored or plan.has_weights else mlstrat.with_number(dated, 'probability') }} as t
),
members {{ mlstrat.as_materialized() if clustered else mlstrat.as_converted() }} (
    select
        {% for y in checked.outcomes %}
        case when {{ mlstrat.is_ordinary_number(y.column) }} then {{ mlstrat.number(y.column) }} end as {{ y.column }},
        case when {{ y.column }} is null then ' is NULL' end as {{ y.column }}_category,
        {% endfor %}
        {% for x in checked.predictors %}
        case when is_founder and {{ mlstrat.is_ordinary_number(x.column) }} then {{ mlstrat.number(x.column) }} when is_founder then {{ x.column }}_seconds end as {{ x.column }},
        case when is_founder and ({{ x.column }} is null or not {{ mlstrat.is_numeric(x.column) }}) and {{ x.column }}_seconds is null then coalesce(' = ' || {{ mlstrat.text(x.column) }}, ' is NULL') end as {{ x.column }}_category,
        {% endfor %}
        {{ 'cluster_id, ' if clustered else '' }}block, arm, probability, is_founder
    from (
        select
            *,
            {% for x in checked.predictors %}
            {{ mlstrat.seconds(x.column) }} as {{ x.column }}_seconds,
            {% endfor %}
            {{ 'wave = min(wave) over (partition by cluster_id)' if clustered else 'true' }} as is_founder
        from input
        {{ mlstrat.computed_once() }}
    ) as dated
    where arm is not null
),
counted {{ mlstrat.as_materialized() }} (
    select block, arm, {{ 'count(distinct cluster_id)' if clustered else 'count(*)' }} as units, min(probability) as lowest, max(probability) as highest
    from members
    group by block, arm
),
block_sizes {{ mlstrat.as_materialized() }} (
    select block, {{ mlstrat.double('sum(units)') }} as units, count(*) as arms from counted group by block
),
varying_arms {{ mlstrat.as_materialized() }} (
    select arm from counted group by arm having min(highest) < max(highest)
),
{# The shares that differ between blocks, if the column probability gives every block a whole set. #}
block_shares {{ mlstrat.as_materialized() }} (
    select block, arm, share, block_units
    from (
        select *, min(case when is_single and abs(total - 1) < 1e-6 then 1 else 0 end) over () as is_whole
        from (
            select
                block, arm, highest as share, lowest = highest and lowest > 0 and highest < 1 as is_single,
                sum(highest) over (partition by block) as total, sum(units) over (partition by block) as block_units
            from counted
            where (select count(*) > 0 from varying_arms)
        ) as cells
    ) as judged
    where is_whole = 1 and arm in (select arm from varying_arms)
),
{# Where no row has the control, the other arms are compared with the first. #}
arms {{ mlstrat.as_materialized() }} (
    select
        c.arm,
        case when min(lowest) = max(highest) and min(lowest) > 0 and max(highest) < 1 then max(highest) else max(mean_share) end as probability,
        row_number() over (order by case when c.arm = {{ checked.control }} then 0 else 1 end, c.arm) = 1 as is_control
    from counted as c
    left join (
        select arm, sum(share * block_units) / (select sum(units) from block_sizes) as mean_share from block_shares group by arm
    ) as s on s.arm = c.arm
    group by c.arm
),
{% set too_many_arms %}
    select {{ mlstrat.literal(checked.arm ~ ' has more than ' ~ mlstrat.most_arms() ~ ' labels. Set arm to the column that holds the arms.') }} as message
    from arms
    having count(*) > {{ mlstrat.most_arms() }}
{%- endset %}
{{ mlstrat.guard_step('guard', [too_many_arms]) }}
{%- endmacro %}

{% macro is_ordinary_number(column) %}({{ mlstrat.is_numeric(column) }} and abs({{ mlstrat.number(column) }}) <= 1e60){% endmacro %}
