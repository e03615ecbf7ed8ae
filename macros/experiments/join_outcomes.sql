{# A stored experiment's units with their outcomes, ready for analyze: see docs/stored-experiments.md.

   Covariates and segments come from the assignments, where treatment cannot reach them. The
   design's columns are called assigned_<name> and stored_arm(), so that a metric may be called score.
   `outcomes` must have `wave` and the cluster's column, as NULLs where the user's table does not.
   Unless it `refuses` faulty outcomes, it joins what it can. #}
{% macro join_outcomes(assignments, outcomes, unit, cluster, metrics, ratios, exposed, received, covariates, by, missing, anytime, refuses) %}
{% set measured = mlstrat.each_once(mlstrat.name_list('metrics', metrics) + mlstrat.names_within('ratios', ratios) + mlstrat.name_list('exposed', exposed) + mlstrat.name_list('received', received)) %}
{% set segments = mlstrat.name_list('by', by) | map('lower') | list %}
{% set recorded = mlstrat.each_once(mlstrat.names_within('covariates', covariates) + mlstrat.name_list('by', by)) %}
{% set taken = ([mlstrat.stored_arm(), 'assigned_block', 'assigned_score', 'assigned_cluster', 'assigned_wave', 'assigned_probability', unit] + recorded + measured) | map('lower') | list %}
{% for name in taken %}
    {% if taken.index(name) != loop.index0 %}
        {% do mlstrat.refuse('The analysis would have two columns named ' ~ name ~ '. A metric, a covariate and the unit each need a name of their own: rename the column of the outcomes.') %}
    {% endif %}
{% endfor %}
with {{ mlstrat.outcome_steps(assignments, outcomes, unit, cluster, measured, recorded, missing, anytime) }}
{% if refuses %}
, {{ mlstrat.guard_step('guard', mlstrat.outcome_faults(unit, anytime)) }}
{% endif %}
select
    {% for name in measured %}
    y{{ loop.index }} as {{ mlstrat.quote(name) }},
    {% endfor %}
    {% for name in recorded %}
    x{{ loop.index }} as {{ mlstrat.quote(name) }},
    {% endfor %}
    {% if cluster is not none %}
    cluster_id as assigned_cluster,
    wave as assigned_wave,
    {% endif %}
    arm as {{ mlstrat.stored_arm() }},
    block as assigned_block,
    score as assigned_score,
    probability as assigned_probability,
    id as {{ mlstrat.quote(unit) }}
from (
    select {% for column in mlstrat.numbered('y', measured) + mlstrat.numbered('x', recorded) %}{{ column }}, {% endfor %}a.cluster_id, a.arm, a.block, a.score, a.probability, a.wave, a.id
    from analysed as a
    left join input as o on o.id = a.id
    {% if cluster is not none and not mlstrat.is_anytime(anytime) %}
    {# A new member has no snapshot, but is in a segment that holds all of its cluster. #}
    union all
    select
        {% for name in measured %}
        y{{ loop.index }},
        {% endfor %}
        {% for name in recorded %}
        {{ 'c.wave + 1' if name | lower == 'wave' else 'x' ~ loop.index if name | lower in segments else 'null' }},
        {% endfor %}
        c.cluster_id, c.arm, c.block, c.score, c.probability, c.wave + 1, o.id
    from unassigned as o
    join clusters as c on c.cluster_id = o.cluster_id
    {% for name in recorded %}
    {% if name | lower in segments %}
    {% set x = 'x' ~ loop.index %}
    left join (
        select cluster_id, {{ x }}, count(*) over (partition by cluster_id) as kinds from analysed group by cluster_id, {{ x }}
    ) as of_{{ x }} on of_{{ x }}.cluster_id = c.cluster_id and of_{{ x }}.kinds = 1
    {% endif %}
    {% endfor %}
    {% endif %}
) as joined
{% if refuses %}
where {{ mlstrat.passed('guard') }}
{% endif %}
{% endmacro %}
