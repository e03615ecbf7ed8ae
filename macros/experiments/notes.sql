{# What a stored experiment's analysis says beside its results. #}

{# One `note` on what join_outcomes leaves out or fills in. It is empty if there is nothing to say. #}
{% macro outcomes_note(assignments, outcomes, unit, cluster, missing, anytime) %}
with {{ mlstrat.outcome_steps(assignments, outcomes, unit, cluster, [], [], missing, anytime) }}
select {{ mlstrat.outcomes_note_text(cluster, anytime) }} as note
{% endmacro %}

{# The same note, or a fault for which join_outcomes would refuse, as a row for check. #}
{% macro outcomes_finding(assignments, outcomes, unit, cluster, missing) %}
with {{ mlstrat.outcome_steps(assignments, outcomes, unit, cluster, [], [], missing, false) }}
select
    'outcomes' as {{ mlstrat.quote('check') }},
    case when message is not null then 'fail' when note <> '' then 'warn' else 'pass' end as status,
    coalesce(message, nullif(note, ''), 'Every outcome row belongs to an assigned unit, and every wave has some.') as detail
from (select {{ mlstrat.outcomes_note_text(cluster, false) }} as note) as noted
cross join (
    select min(message) as message
    from ({{ mlstrat.outcome_faults(unit, false) | join(' union all ') }}) as faults
) as first_fault
{% endmacro %}

{# One `note` with the worst failure of each check that needs little more than counts, on the rows
   of join_outcomes. Covariates and the score are not checked, since treatment cannot reach them. #}
{% macro failed_checks_note(joined, unit, cluster, control, metrics, ratios, missing) %}
{% set observed = mlstrat.each_once(mlstrat.name_list('metrics', metrics) + mlstrat.names_within('ratios', ratios)) %}
{% set checked = mlstrat.check_arguments(unit, observed if missing | string == 'attrition' else [], mlstrat.stored_arm(), control, 'assigned_block', none, [], none if cluster is none else 'assigned_cluster', 'attrition', 0.001) %}
{% set plan = mlstrat.check_plan(none, none) %}
{% set findings = [mlstrat.check_sample_ratio_finding(checked, plan), mlstrat.check_block_finding(checked)] %}
{% if cluster is not none %}{% do findings.append(mlstrat.check_cluster_size_findings()) %}{% endif %}
{% if checked.outcomes | length > 0 %}{% do findings.append(mlstrat.check_attrition_findings(checked)) %}{% endif %}
with {{ mlstrat.check_steps(joined, checked, plan) }}
select concat_ws(
    ' '
    {% for finding in findings %}
    , (
        select 'The check ' || check_name || ' fails: ' || detail
        from ({{ finding }}) as findings
        where status = 'fail'
        order by p_value, item, arm
        limit 1
    )
    {% endfor %}
) as note
{% endmacro %}

{% macro outcomes_note_text(cluster, anytime) -%}
concat_ws(
    ' ',
    (
        select 'Outcome rows of unassigned units are left out: ' || {{ mlstrat.with_commas('count(*)') }} || '.'
        {% if cluster is not none and not mlstrat.is_anytime(anytime) %}
            || case when count(cluster_id) = 0 then {{ mlstrat.literal(' Give the outcomes ' ~ cluster ~ ' to analyse new members with their clusters.') }} else '' end
        from unassigned as o
        where not exists (select 1 from clusters as c where c.cluster_id = o.cluster_id)
        {% else %}
        from unassigned
        {% endif %}
        having count(*) > 0
    ),
    {% if cluster is not none %}
    (
        {% if mlstrat.is_anytime(anytime) %}
        select 'With anytime a cluster must not grow, so members from later waves are left out: ' || {{ mlstrat.with_commas('count(*)') }} || '.'
        from ready
        where wave > first_wave
        {% else %}
        select 'New members analysed with their clusters: ' || {{ mlstrat.with_commas('count(*)') }} || '.'
        from unassigned as o
        join clusters as c on c.cluster_id = o.cluster_id
        {% endif %}
        having count(*) > 0
    ),
    {% endif %}
    {% for pending in ['not is_pending', 'is_pending'] %}
    (
        select
            case when count(*) = 1 then 'Wave ' || {{ mlstrat.text('min(wave)') }} || ' has'
                else {{ mlstrat.with_commas('count(*)') }} || ' waves, starting with wave ' || {{ mlstrat.text('min(wave)') }} || ', have' end
            || ' no outcome rows. Units {{ 'left out' if loop.last else 'counted as NULL outcomes' }}: ' || {{ mlstrat.with_commas('sum(units)') }} || '.'
        from waves
        where observed = 0 and {{ pending }}
        having count(*) > 0
    ){{ '' if loop.last else ',' }}
    {% endfor %}
)
{%- endmacro %}
