{# A stored experiment's units with their outcomes, ready for analyze: see docs/stored-experiments.md.

   Only the metrics come from `outcomes`. The design's columns are called assigned_<name>, so that
   a metric may be called score. `outcomes` must have `wave` and the cluster's column, as NULLs
   where the user's table does not. #}
{% macro join_outcomes(assignments, outcomes, unit, cluster, metrics, covariates) %}
{% set names = mlstrat.joined_names(unit, metrics, covariates) %}
with {{ mlstrat.outcome_steps(assignments, outcomes, unit, cluster, names.metrics, names.covariates) }}
select
    {% for name in names.metrics %}
    y{{ loop.index }} as {{ mlstrat.quote(name) }},
    {% endfor %}
    {% for name in names.covariates %}
    x{{ loop.index }} as {{ mlstrat.quote(name) }},
    {% endfor %}
    {% if cluster is not none %}
    cluster_id as assigned_cluster,
    {% if 'wave' not in (names.metrics + names.covariates + [unit]) | map('lower') | list %}
    wave,
    {% endif %}
    {% endif %}
    arm as assigned_arm,
    block as assigned_block,
    score as assigned_score,
    id as {{ mlstrat.quote(unit) }}
from (
    select {{ (mlstrat.numbered('y', names.metrics) + mlstrat.numbered('x', names.covariates)) | join(', ') }}, a.cluster_id, a.arm, a.block, a.score, a.wave, a.id
    from analysed as a
    left join input as o on o.id = a.id
    {% if cluster is not none %}
    union all
    select {{ mlstrat.numbered('y', names.metrics) | join(', ') }}, {% for name in names.covariates %}null, {% endfor %}c.cluster_id, c.arm, c.block, c.score, c.wave + 1, o.id
    from unassigned as o
    join clusters as c on c.cluster_id = o.cluster_id
    {% endif %}
) as joined
where {{ mlstrat.passed('guard') }}
{% endmacro %}

{# One `note` on what join_outcomes leaves out or fills in. It is empty if there is nothing to say. #}
{% macro outcomes_note(assignments, outcomes, unit, cluster) %}
with {{ mlstrat.outcome_steps(assignments, outcomes, unit, cluster, [], []) }}
select concat_ws(
    ' ',
    (
        select 'Outcome rows of unassigned units are left out: ' || {{ mlstrat.with_commas('count(*)') }} || '.'
        {% if cluster is not none %}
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
        select 'New members analysed with their clusters: ' || {{ mlstrat.with_commas('count(*)') }} || '.'
        from unassigned as o
        join clusters as c on c.cluster_id = o.cluster_id
        having count(*) > 0
    ),
    {% endif %}
    (
        select
            case when count(*) = 1 then 'Wave ' || {{ mlstrat.text('min(wave)') }} || ' has'
                else {{ mlstrat.with_commas('count(*)') }} || ' waves, starting with wave ' || {{ mlstrat.text('min(wave)') }} || ', have' end
            || ' no outcome rows. ' || case when bool_or(is_pending) then 'Units left out: ' else 'Units counted as NULL outcomes: ' end
            || {{ mlstrat.with_commas('sum(units)') }} || '.'
        from waves
        where observed = 0
        having count(*) > 0
    )
) as note
{% endmacro %}

{# The metrics, and every covariate once. They share one table with the unit. #}
{% macro joined_names(unit, metrics, covariates) %}
    {% set metrics = mlstrat.name_list('metrics', metrics) %}
    {% if metrics | length == 0 %}
        {% do mlstrat.refuse('metrics must name at least one column of the outcomes.') %}
    {% endif %}
    {% set listed = [] %}
    {% for list in mlstrat.covariate_lists(metrics, covariates) %}{% do listed.extend(list.names) %}{% endfor %}
    {% set folded = listed | map('lower') | list %}
    {% set names = [] %}
    {% for name in listed %}
        {% if folded.index(name | lower) == loop.index0 %}{% do names.append(name) %}{% endif %}
    {% endfor %}
    {% set taken = (['assigned_arm', 'assigned_block', 'assigned_score', 'assigned_cluster', unit] + names + metrics) | map('lower') | list %}
    {% for name in taken %}
        {% if taken.index(name) != loop.index0 %}
            {% do mlstrat.refuse('The analysis would have two columns named ' ~ name ~ '. A metric, a covariate and the unit each need a name of their own: rename the column of the outcomes.') %}
        {% endif %}
    {% endfor %}
    {{ return({'metrics': metrics, 'covariates': names}) }}
{% endmacro %}
