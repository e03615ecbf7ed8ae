{# The rows to append to `enrolled`, the earlier results of this macro (none before the first
   wave): the cohort's new units, with what assign adds, `wave` and `assigned_at`.

   A wave is assigned as a cohort of its own, and its blocks are numbered on from the last. A new
   member of an enrolled cluster takes that cluster's arm and block. #}
{% macro next_wave(cohort, enrolled, unit=none, seed=none, score='score', arms=['control', 'treatment'], weights=none, block_size=none, n_blocks=none, within=[], cluster=none, bins=none, match=[], blocking='auto', formed=none) %}
{% set design = mlstrat.design(unit, seed, score, arms, weights, block_size, n_blocks, within, cluster, bins, match, blocking, formed) %}
{% set unit = 't.' ~ mlstrat.quote(design.unit) %}
{% set id = unit if design.cluster is none else 't.' ~ mlstrat.quote(design.cluster) %}
with candidates {{ mlstrat.as_inlined() }} (
    select * from {{ cohort }} as t
),
enrolled {{ mlstrat.as_materialized() }} (
    {% if enrolled is none %}
    select {{ unit }} as unit, {{ id }} as id, cast(0 as bigint) as block, {{ mlstrat.text("''") }} as arm, {{ mlstrat.double('0') }} as probability, 0 as wave
    from candidates as t
    where false
    {% else %}
    select {{ unit }} as unit, {{ id }} as id, t.block, t.arm, t.probability, t.wave
    from {{ enrolled }} as t
    {% endif %}
),
dealt_before {{ mlstrat.as_materialized() }} (
    select id, block, arm, probability, min(wave) as wave
    from enrolled
    group by id, block, arm, probability
),
cohort {{ mlstrat.as_materialized() }} (
    select * from candidates as t
    where not exists (select 1 from enrolled where enrolled.unit = {{ unit }})
),
{{ mlstrat.design_steps(design, design.unit, true) }},
{{ mlstrat.trickle_steps(design) }},
{{ mlstrat.guard_step('wave_guard', [mlstrat.changed_design_fault()]) }},
placements as (
    select d.id, d.block, labels.arm, labels.probability
    from wave_dealt as d
    join labels on labels.slot = d.slot
    {% if design.cluster is not none %}
    union all
    select id, block, arm, probability from dealt_before
    {% endif %}
)
select
    t.*,
{{ mlstrat.added_columns(design, 'p', 'p') }},
    (select cast(coalesce(max(wave), 0) + 1 as integer) from enrolled) as wave,
    {{ mlstrat.now() }} as assigned_at
from cohort as t
join placements as p on p.id = {{ id }}
where {{ mlstrat.passed('wave_guard') }} and {{ mlstrat.passed('guard') }}
{% endmacro %}

{# From `dealt` to `wave_dealt`.

   Waves too small for a block trickle in. Their units queue up across waves, and each run of
   them as long as a block takes a shuffled block's labels, so the shares stay exact and the next
   arm cannot be foreseen from a cycle. All of them join block 1, which the first full wave also
   fills, so the table can be analysed after every wave without relabelling anyone. #}
{% macro trickle_steps(design) %}
{% set run = [design.smallest, design.default_size] | min %}
history {{ mlstrat.as_materialized() }} (
    select
        cast(coalesce(sum(case when units < {{ run }} then units end), 0) as bigint) as trickled,
        coalesce(max(case when units >= {{ run }} then last_block end), 0) as last_block,
        (select count(*) from keyed) < {{ run }} as trickles
    from (select count(*) as units, max(block) as last_block from dealt_before group by wave) as waves
),
trickle_slots {{ mlstrat.as_materialized() }} (
    select
        turn - trickled as place,
        (row_number() over (partition by {{ mlstrat.quotient('turn', run) }} order by {{ mlstrat.digest_key('digest', 0) }} asc) - 1) % {{ design.cycle }} as slot
    from (
        select *, {{ mlstrat.digest(design.seed ~ " || 'trickle:' || " ~ mlstrat.text('turn')) }} as digest
        from (
            select trickled, trickled - trickled % {{ run }} + step as turn
            from (select trickled, {{ mlstrat.series(2 * run) }} as step from history where trickles) as steps
        ) as turns
    ) as hashed
),
wave_dealt as (
    select d.id, case when h.trickles then 1 else d.block + h.last_block end as block, coalesce(t.slot, d.slot) as slot
    from dealt as d
    cross join history as h
    left join trickle_slots as t on t.place = d.place
)
{%- endmacro %}

{% macro changed_design_fault() %}
    select 'Earlier waves gave the arm ' || e.arm || ' a share that these arms and weights do not. Restore them, or start a new experiment.' as message
    from (select distinct arm, probability from dealt_before) as e
    left join labels on labels.arm = e.arm and abs(labels.probability - e.probability) < 1e-9
    where labels.arm is null
{%- endmacro %}
