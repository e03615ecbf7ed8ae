{# From `own_measures` and `own_evenness` to `measured` and `evenness`, which add each segment's
   contrast: its values less the mean, by size, of its dimension's segments. Taking that unit by
   unit allows for segments that share blocks or clusters. #}
{% macro contrast_steps(study) %}
{% set siblings = 'over (partition by arm_number, dimension, metric)' %}
segment_shares {{ mlstrat.as_materialized() }} (
    select
        e.*, arm_number, dimension,
        coalesce(case when has_spread then size end / sum(case when has_spread then size end) {{ siblings }}, 0) as segment_share,
        sum(case when has_spread then df_factor end) {{ siblings }} - df_factor as others_df_factor,
        count(case when has_spread then 1 end) {{ siblings }} - 1 as others
    from own_evenness as e
    join questions as q on q.comparison = e.comparison
    where metric <= {{ study.metrics | length }}
),
evenness as (
    select comparison, metric, is_defined, has_spread, df_factor, could_adjust from own_evenness
    union all
    select comparison, {{ mlstrat.contrast_of(0) }} + metric, has_spread and others > 0, has_spread and others > 0, least(df_factor, others_df_factor), could_adjust
    from segment_shares
),
outcome_shares as (
    select
        {% for y in study.outcomes %}
        max(case when metric = {{ loop.index }} then segment_share end) as {{ y }}_share,
        {% endfor %}
        comparison, arm_number, dimension
    from segment_shares
    group by comparison, arm_number, dimension
),
measured as (
    select
        {% for y in study.outcomes %}
        {% set contrast = 'y' ~ mlstrat.contrast_of(loop.index) %}
        {{ y }} as {{ contrast }},
        {% for kind in ['r_', 'e_'] %}
        {{ kind ~ y }} - sum({{ y }}_share * {{ kind ~ y }}) over (partition by arm_number, dimension, id) as {{ kind ~ contrast }},
        {% endfor %}
        {% endfor %}
        u.*
    from own_measures as u
    {{ mlstrat.look_up('outcome_shares', 's') }} on s.comparison = u.comparison
)
{%- endmacro %}

{# A small segment may hold none of a metric's rare values, and so pass for a precise zero. Each
   contrast's variance therefore allows for one such value more in every segment's arms. Its size
   comes from the whole comparison, where it would add the share `rarity` to the variance. #}
{% macro unseen_variances() -%}
(
        select
            s.comparison, {{ mlstrat.contrast_of(0) }} + s.metric as metric,
            whole.variance * rarity * (power(1 / nullif(segment_share, 0) - 1, 2) + others) as unseen_variance
        from segment_shares as s
        join estimates as whole on whole.comparison = s.arm_number and whole.metric = s.metric
        join stretches on stretches.comparison = s.arm_number and stretches.metric = s.metric
    )
{%- endmacro %}

{# `segment_tests`: each segment against the rest, and Simes's combination of a dimension's tests. #}
{% macro segment_test_step() %}
{% set siblings = 'partition by arm_number, dimension, metric' %}
segment_tests as (
    select comparison, metric, p_value as p_versus_rest, min(scaled) over ({{ siblings }}) as p_segments_differ
    from (
        select
            j.comparison, metric - {{ mlstrat.contrast_of(0) }} as metric, arm_number, dimension, p_value,
            p_value * count(p_value) over ({{ siblings }}) / row_number() over ({{ siblings }} order by p_value asc nulls last) as scaled
        from judged as j
        join questions as q on q.comparison = j.comparison
        where metric > {{ mlstrat.contrast_of(0) }} and metric < {{ mlstrat.membership() }} and dimension > 0
    ) as ranked
)
{%- endmacro %}

{# A subset that the treatment helps to choose compares unlike with unlike. A sound experiment is
   refused once in a thousand at most. #}
{% macro affected_subset_fault(readouts) %}
    {% set exposure = '' if readouts.exposed is none else readouts.exposed %}
    select
        case when dimension < 0 then {{ mlstrat.literal('Exposure (' ~ exposure ~ ')') }} else 'The share of ' || among || ' ' || coalesce(segment, 'NULL') end
            || ' differs by arm: ' || {{ mlstrat.percent('control_mean + effect') }} || ' in ' || arm || ', and ' || {{ mlstrat.percent('control_mean') }}
            || ' in the control. Comparing only those units would bias the effect. '
            || case
                when dimension < 0 then {{ mlstrat.literal('Log exposure alike in every arm, or give ' ~ exposure ~ ' as received, for the complier effect.') }}
                else 'Segment by what was known before assignment.'
            end as message
    from (
        select j.*, q.arm, q.among, q.segment, q.dimension, count(*) over () as tests
        from judged as j
        join questions as q on q.comparison = j.comparison
        where metric = {{ mlstrat.membership() }} and dimension <> 0 and dimension <= {{ readouts.by | length }}
    ) as shares
    where {{ mlstrat.differs('shares', '0.001 / tests') }}
{%- endmacro %}
