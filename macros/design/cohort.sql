{# From `cohort` to `stratified`: one checked row for each unit or cluster to be randomized, with
   its `id`, `score`, group columns and two random keys. #}
{% macro cohort_steps(design, handle, is_wave) %}
{% set groups = mlstrat.numbered('within_', design.within) + ([] if design.formed is none else ['formed_block']) %}
{% set amounts = mlstrat.numbered('amount_', design.binned) %}
input {{ mlstrat.as_inlined() }} (
    select
        {% for name in design.within %}
        t.{{ mlstrat.quote(name) }} as {{ groups[loop.index0] }},
        {% endfor %}
        {% for name in design.binned %}
        t.{{ mlstrat.quote(name) }} as {{ amounts[loop.index0] }},
        {% endfor %}
        {% if design.formed is not none %}
        f.formed_block,
        {% endif %}
        {% if design.cluster is not none %}
        t.{{ mlstrat.quote(design.cluster) }} as cluster_id,
        {% endif %}
        {{ '0' if design.score is none else 't.' ~ mlstrat.quote(design.score) }} as score,
        t.{{ mlstrat.quote(design.unit) }} as unit,
        t.{{ mlstrat.quote(handle) }} as handle
    from cohort as t
    {% if design.formed is not none %}
    {{ mlstrat.join_formed(design.formed, design.unit) }}
    {% endif %}
),
{{ mlstrat.guard_step('guard', mlstrat.cohort_faults(design, is_wave)) }},
randomized as (
    select
        {% for column in groups %}
        {{ column }},
        {% endfor %}
        {% for column in amounts %}
        {{ mlstrat.number(column) if design.cluster is none else mlstrat.cluster_amount(mlstrat.number(column)) }} as {{ column }},
        {% endfor %}
    {% if design.cluster is none %}
        handle as id,
        unit as name,
        {{ mlstrat.number('score') }} as score
    from input
    where {{ mlstrat.passed('guard') }}
    {% else %}
        cluster_id as id,
        {# Under a collation that ignores letter case, one cluster can have several spellings. #}
        {{ mlstrat.first_spelling(mlstrat.label('cluster_id')) }} as name,
        {{ mlstrat.ranked_sum(mlstrat.number('score')) }} / count(*) as score
    from {{ mlstrat.ranked_within('input', 'cluster_id', mlstrat.number('score')) }}
    where {{ mlstrat.passed('guard') }}
    {% if is_wave %}
        and not exists (select 1 from dealt_before where dealt_before.id = input.cluster_id)
    {% endif %}
    group by {{ (groups + ['cluster_id']) | join(', ') }}
    {% endif %}
),
{# Ties and the shuffle take different digits: one key for both would bias the blocks that
   straddle a tie. #}
keyed {{ mlstrat.as_materialized() }} (
    select
        {% for column in amounts %}
        {{ column }},
        {% endfor %}
        {{ (groups + ['id', 'score']) | join(', ') }},
        {{ mlstrat.digest_key('digest', 0) }} as tie_key,
        {{ mlstrat.digest_key('digest', 1) }} as shuffle_key
    from (
        select *, {{ mlstrat.digest(design.seed ~ ' || ' ~ mlstrat.label('name')) }} as digest
        from randomized
        {{ mlstrat.computed_once() }}
    ) as hashed
),
{{ mlstrat.bin_steps(design) }}
{%- endmacro %}

{% macro cohort_faults(design, is_wave) %}
    {% set rules = [] %}
    {% if design.cluster is none %}
        {% do rules.append(mlstrat.stable_id_rule('unit', design.unit)) %}
    {% else %}
        {% do rules.extend(mlstrat.id_rules('cluster_id', design.cluster)) %}
        {% do rules.append(mlstrat.stable_id_rule('cluster_id', design.cluster)) %}
    {% endif %}
    {% if design.score is not none %}
        {% do rules.extend(mlstrat.score_rules('score', design.score)) %}
    {% endif %}
    {% for name in design.binned %}
        {% do rules.extend(mlstrat.number_rules('amount_' ~ loop.index, name)) %}
    {% endfor %}
    {% if design.formed is not none %}
        {% do rules.append(mlstrat.rule('formed_block is null', 'The cohort changed while its blocks were formed,', 'Store it in a table first.')) %}
    {% endif %}

    {% set added = ["'block'", "'arm'", "'probability'"] %}
    {% if design.adds_score %}{% do added.append("'score'") %}{% endif %}
    {% if design.cluster is none or design.cluster | lower != 'cluster' %}{% do added.append("'cluster'") %}{% endif %}
    {% if is_wave %}{% do added.extend(["'wave'", "'assigned_at'"]) %}{% endif %}
    {% set taken_name %}
    select 'The cohort already has a column named ' || name || ', a name that assign keeps for its result. Rename or drop it.' as message
    from ({{ mlstrat.column_names('cohort') }}) as names
    where lower(name) in ({{ added | join(', ') }})
    {%- endset %}

    {% set faults = [taken_name] + ([] if is_wave else [mlstrat.no_rows_fault()]) + mlstrat.input_faults(design.unit, rules) %}
    {% if design.cluster is not none and design.within | length > 0 %}
        {% do faults.append(mlstrat.split_cluster_fault(design.cluster, mlstrat.numbered('within_', design.within), design.within | join(' or '))) %}
    {% endif %}
    {{ return(faults) }}
{% endmacro %}
