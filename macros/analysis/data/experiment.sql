{# From the user's table to two-arm comparisons.

   `compared` has each randomized unit (a cluster is one unit, with its members' totals) once for
   each comparison that it is in: the controls are in all of them. `block_counts` has each block
   once for each comparison. #}
{% macro experiment_steps(data, study) %}
{% set clustered = study.cluster is not none %}
{% set values = study.outcomes + study.predictors %}
{% set has_latecomers = clustered and study.predictors | length > 0 %}
source {{ mlstrat.as_inlined() }} (
    select * from {{ data }} as t
),
input {{ mlstrat.as_materialized() }} (
    select
        {% for name in study.metrics %}
        t.{{ mlstrat.quote(name) }} as y{{ loop.index }},
        {% endfor %}
        {% for name in study.covariates %}
        t.{{ mlstrat.quote(name) }} as x{{ loop.index }},
        {% endfor %}
        {% if study.score is not none %}
        t.{{ mlstrat.quote(study.score) }} as x0,
        {% endif %}
        {% if clustered %}
        t.{{ mlstrat.quote(study.cluster) }} as cluster_id,
        {% endif %}
        {% if has_latecomers %}
        coalesce(t.mlstrat_wave, 0) as wave,
        {% endif %}
        {{ '1' if study.block is none else 't.' ~ mlstrat.quote(study.block) }} as block,
        {{ mlstrat.label('t.' ~ mlstrat.quote(study.arm)) }} as arm,
        t.{{ mlstrat.quote(study.unit) }} as unit
    from {{ mlstrat.with_wave('source') if has_latecomers else 'source' }} as t
),
cell_sizes {{ mlstrat.as_materialized() }} (
    select block, arm, {{ 'count(distinct cluster_id)' if clustered else 'count(*)' }} as units, count(*) as people
    from input
    group by block, arm
),
block_sizes {{ mlstrat.as_materialized() }} (
    select block, {{ mlstrat.double('sum(units)') }} as units, count(*) as arms
    from cell_sizes
    group by block
),
arms {{ mlstrat.as_materialized() }} (
    select
        arm,
        row_number() over (order by arm) as comparison,
        arm = {{ mlstrat.literal(study.control) }} as is_control,
        cast(sum(people) as bigint) as people
    from cell_sizes
    group by arm
),
{{ mlstrat.guard_step('guard', mlstrat.experiment_faults(study)) }},
totals {{ mlstrat.as_materialized() }} (
    select sum(units) as all_units, count(*) as blocks from block_sizes
),
sides {{ mlstrat.as_materialized() }} (
    select treatment.comparison, side.arm, case when side.is_control then 0 else 1 end as treated
    from (select comparison from arms where not is_control and {{ mlstrat.passed('guard') }}) as treatment
    cross join arms as side
    where side.is_control or side.comparison = treatment.comparison
),
block_counts {{ mlstrat.as_materialized() }} (
    select
        a.comparison,
        b.block,
        b.units / totals.all_units as share,
        b.units,
        {{ mlstrat.double('treated.units') }} as n1,
        {{ mlstrat.double('control.units') }} as n0
    from block_sizes as b
    cross join totals
    join cell_sizes as treated on treated.block = b.block
    join arms as a on a.arm = treated.arm and not a.is_control
    join cell_sizes as control on control.block = b.block and control.arm = {{ mlstrat.literal(study.control) }}
    where {{ mlstrat.passed('guard') }}
),
{% if study.predictors | length > 0 %}
predictor_scales as (
    select
        {% for column in study.predictors %}
        avg({{ mlstrat.number(column) }}) as {{ column }}_mean,
        nullif(stddev_pop({{ mlstrat.number(column) }}), 0) as {{ column }}_sd{{ '' if loop.last else ',' }}
        {% endfor %}
    from input
    where {{ mlstrat.passed('guard') }}
),
{% endif %}
{# A NULL covariate takes the pooled mean, which standardising makes zero.

   Someone who joined a cluster in a later wave was measured after its treatment began, so only
   the members of its first wave give its score and covariates. #}
members as (
    select
        {% for column in study.outcomes %}
        coalesce({{ mlstrat.number(column) }}, 0) as {{ column }},
        {% endfor %}
        {% for column in study.predictors %}
        {% set value = 'coalesce((' ~ mlstrat.number(column) ~ ' - ' ~ column ~ '_mean) / ' ~ column ~ '_sd, 0)' %}
        {{ 'avg(case when is_founder then ' ~ value ~ ' end) over (partition by cluster_id)' if has_latecomers else value }} as {{ column }},
        {% endfor %}
        block, arm, {{ 'cluster_id' if clustered else 'unit' }} as id
    {% if has_latecomers %}
    from (select *, wave = min(wave) over (partition by cluster_id) as is_founder from input) as dated
    {% else %}
    from input
    {% endif %}
    {% if study.predictors | length > 0 %}
    cross join predictor_scales
    {% endif %}
),
compared {{ mlstrat.as_inlined() }} (
    select
        {% for column in values %}
        {{ 'sum(' ~ column ~ ') as ' if clustered else '' }}{{ column }},
        {% endfor %}
        {{ 'count(*)' if clustered else '1' }} as people, comparison, treated, block, id
    from members
    join sides on sides.arm = members.arm
    {% if clustered %}
    group by comparison, treated, block, id
    {% endif %}
)
{%- endmacro %}

{# The step `name`: clusters' totals turned into values whose weighted mean, in each `part`, is
   the mean per person, and whose spread is that ratio's to first order. From here on a cluster
   is treated like any other unit, but for `people_share`, its share of the part's people, and
   `even_share`, what that would be if all clusters had one size. #}
{% macro per_person_step(name, source, columns, part, weight) %}
{{ name }} {{ mlstrat.as_materialized() }} (
    select
        {% for column in columns %}
        {{ column }}_ratio + ({{ column }} - {{ column }}_ratio * people) / mean_people as {{ column }},
        {% endfor %}
        {{ weight }} * people / mean_people / total_weight as people_share,
        {{ weight }} / total_weight as even_share,
        comparison, treated, block, id
    from (
        select
            *,
            {% for column in columns %}
            sum({{ weight }} * {{ column }}) over part / sum({{ weight }} * people) over part as {{ column }}_ratio,
            {% endfor %}
            {{ mlstrat.double('sum(' ~ weight ~ ') over part') }} as total_weight,
            {{ mlstrat.double('sum(' ~ weight ~ ' * people) over part') }} / sum({{ weight }}) over part as mean_people
        from {{ source }}
        window part as (partition by {{ part }})
    ) as with_ratios
)
{%- endmacro %}
