{# Matches the outcomes (`input`) to the assignments, by the text of their ids: that is what was
   hashed, and it cannot round two ids into one. `analysed` has the assigned units to analyse, and
   `unassigned` the rows of `input` that have no assignment. #}
{% macro outcome_steps(assignments, outcomes, unit, cluster, measured, recorded, missing, anytime) %}
{% set id = 't.' ~ mlstrat.quote(unit) %}
{% set cluster_id = mlstrat.text('null') if cluster is none else mlstrat.label('t.' ~ mlstrat.quote(cluster)) %}
input {{ mlstrat.as_materialized() }} (
    select
        {% for name in measured %}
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
        {% for name in recorded %}
        t.{{ mlstrat.quote(name) }} as x{{ loop.index }},
        {% endfor %}
        {{ mlstrat.is_numeric(id) }} as is_number,
        {{ mlstrat.matching_id(id) }} as id,
        {{ cluster_id }} as cluster_id,
        {{ mlstrat.number('t.score') }} as score,
        t.arm, t.block, t.probability, t.wave
    from {{ assignments }} as t
),
wave_counts {{ mlstrat.as_materialized() }} (
    select a.wave, count(*) as units, count(o.id) as observed, count(case when o.wave = {{ mlstrat.text('a.wave') }} then 1 end) as agreeing
    from assigned as a
    left join input as o on o.id = a.id
    group by a.wave
),
{# The waves after the last one with outcomes are pending, and not waves of zeros, if the table was
   built from the assignments: it then has every earlier unit, each with its wave. Under attrition
   they are pending too, since they say nothing of the effect and would dilute the response rates. #}
waves as (
    select
        wave, units, observed, wave > last_wave as is_later,
        coalesce(wave > last_wave and {{ 'true' if missing | string == 'attrition' else 'carries_waves' }}, false) as is_pending
    from wave_counts
    cross join (
        select sum(agreeing) = sum(units) as carries_waves, max(wave) as last_wave
        from wave_counts
        where wave <= (select max(wave) from wave_counts where observed > 0)
    ) as totals
),
{# An interval that is read again and again needs each cluster's total to be final. #}
{% set founders_only = cluster is not none and mlstrat.is_anytime(anytime) %}
ready as (
    select a.*{{ ', min(a.wave) over (partition by cluster_id) as first_wave' if founders_only else '' }}
    from assigned as a
    join waves as w on w.wave = a.wave
    where not w.is_pending
),
analysed as (
    select * from ready{{ ' where wave = first_wave' if founders_only else '' }}
),
{% if cluster is not none %}
{# A new member counts as a latecomer, whose own score the analysis does not use. #}
clusters as (
    select cluster_id, arm, block, probability, avg(score) as score, max(wave) as wave
    from analysed
    group by cluster_id, arm, block, probability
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

{# It is for analyze to refuse a value that is no boolean. #}
{% macro is_anytime(anytime) %}{{ return(anytime | string | lower == 'true') }}{% endmacro %}

{# Beside faulty ids, what would pass for an experiment in which little or nothing happened. #}
{% macro outcome_faults(unit, anytime) %}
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
    {% set too_early %}
    select 'Wave ' || {{ mlstrat.text('min(wave)') }} || ' has no outcome rows yet, and anytime needs outcomes that are final. Give a row, with its wave, for every unit whose outcome window has closed: unit_table does so, from the assignments and as_of assigned_at.' as message
    from waves
    where is_later and not is_pending
    having count(*) > 0
    {%- endset %}
    {{ return(mlstrat.input_faults(unit, []) + [other_kind, no_match] + ([too_early] if mlstrat.is_anytime(anytime) else [])) }}
{% endmacro %}
