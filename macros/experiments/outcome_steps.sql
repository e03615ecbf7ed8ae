{# Matches the outcomes (`input`) to the assignments, by the text of their ids: that is what was
   hashed, and it cannot round two ids into one. `analysed` has the assigned units to analyse, and
   `unassigned` the rows of `input` that have no assignment. #}
{% macro outcome_steps(assignments, outcomes, unit, cluster, metrics, covariates) %}
{% set id = 't.' ~ mlstrat.quote(unit) %}
{% set cluster_id = mlstrat.text('null') if cluster is none else mlstrat.label('t.' ~ mlstrat.quote(cluster)) %}
input {{ mlstrat.as_materialized() }} (
    select
        {% for name in metrics %}
        t.{{ mlstrat.quote(name) }} as y{{ loop.index }},
        {% endfor %}
        {{ id }} as unit,
        {{ mlstrat.matching_id(id) }} as id,
        {{ cluster_id }} as cluster_id,
        {{ mlstrat.label('t.wave') }} as wave
    from {{ outcomes }} as t
),
assigned {{ mlstrat.as_materialized() }} (
    select
        {% for name in covariates %}
        t.{{ mlstrat.quote(name) }} as x{{ loop.index }},
        {% endfor %}
        {{ mlstrat.is_numeric(id) }} as is_number,
        {{ mlstrat.matching_id(id) }} as id,
        {{ cluster_id }} as cluster_id,
        {{ mlstrat.number('t.score') }} as score,
        t.arm, t.block, t.wave
    from {{ assignments }} as t
),
{# A table that has every unit up to some wave, each with its wave, was built from the assignments.
   The later waves are too recent to have outcomes, and are not waves of zeros. #}
wave_counts {{ mlstrat.as_materialized() }} (
    select a.wave, count(*) as units, count(o.id) as observed, count(case when o.wave = {{ mlstrat.text('a.wave') }} then 1 end) as agreeing
    from assigned as a
    left join input as o on o.id = a.id
    group by a.wave
),
waves as (
    select wave, units, observed, observed = 0 and carries_waves as is_pending
    from wave_counts
    cross join (
        select sum(agreeing) = sum(units) as carries_waves
        from wave_counts
        where wave <= (select max(wave) from wave_counts where observed > 0)
    ) as totals
),
{{ mlstrat.guard_step('guard', mlstrat.input_faults(unit, []) + mlstrat.matching_faults(unit)) }},
analysed as (
    select a.* from assigned as a join waves as w on w.wave = a.wave where not w.is_pending
),
{% if cluster is not none %}
{# A new member counts as a latecomer, whose own score the analysis does not use. #}
clusters as (
    select cluster_id, arm, block, avg(score) as score, max(wave) as wave from analysed group by cluster_id, arm, block
),
{% endif %}
unassigned as (
    select * from input as o where not exists (select 1 from assigned as a where a.id = o.id)
)
{%- endmacro %}

{# A UUID is the same in either letter case. #}
{% macro matching_id(column) -%}
{% set text = mlstrat.label(column) -%}
case when {{ text }} like '________-____-____-____-____________' then lower({{ text }}) else {{ text }} end
{%- endmacro %}

{# Either would pass for an experiment in which little or nothing happened. #}
{% macro matching_faults(unit) %}
    {% set other_kind %}
    select {{ mlstrat.literal(unit ~ ' is ') }} || case when a.is_number then 'a number' else 'not a number' end
        || ' in the assignments, unlike in the outcomes, so ids such as 007 and 7 would not match. Cast the ids of the outcomes.' as message
    from (select is_number from assigned limit 1) as a
    cross join (select {{ mlstrat.is_numeric('unit') }} as is_number from input limit 1) as o
    where a.is_number <> o.is_number
    {%- endset %}
    {% set no_match %}
    select {{ mlstrat.literal('No assigned unit has a row in the outcomes. Check that they hold the same kind of ' ~ unit ~ ', and that it is not too early for outcomes.') }} as message
    from wave_counts
    having coalesce(sum(observed), 0) = 0
    {%- endset %}
    {{ return([other_kind, no_match]) }}
{% endmacro %}
