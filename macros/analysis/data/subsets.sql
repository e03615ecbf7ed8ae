{# `subsets`: everyone (dimension 0), the exposed (-1), and each segment of each other dimension. #}
{% macro subset_steps(readouts) %}
{% if readouts.has_segments %}
{% set rows = [] %}
{% for name in readouts.dimensions %}{% do rows.append([loop.index | string, mlstrat.text(mlstrat.literal(name)), 'segment_' ~ loop.index]) %}{% endfor %}
segments {{ mlstrat.as_materialized() }} (
    select distinct dimension, among, segment
    from (
        select
{{ mlstrat.stack(['dimension', 'among', 'segment'], rows) }}
        from members
        where {{ mlstrat.passed('guard') }}
    ) as stacked
),
{{ mlstrat.guard_step('segment_guard', [mlstrat.many_segments_fault()]) }},
{% endif %}
subsets {{ mlstrat.as_materialized() }} (
    select 0 as subset, 0 as dimension, {{ mlstrat.text("'all'") }} as among, {{ mlstrat.text('null') }} as segment
    {% if readouts.exposed is not none %}
    union all
    select 1, -1, 'exposed', null
    {% endif %}
    {% if readouts.has_segments %}
    union all
    select
        1 + row_number() over (order by dimension asc, case when dimension > {{ readouts.by | length }} then length(segment) else 0 end asc, segment asc nulls last),
        dimension, among, segment
    from segments
    where {{ mlstrat.passed('segment_guard') }}
    {% endif %}
)
{%- endmacro %}

{# 1 for a member of the subset in `sides`, else 0. #}
{% macro is_inside(readouts) -%}
case
        when dimension = 0{{ '' if readouts.exposed is none else ' or (dimension = -1 and exposed = 1)' }} then 1
        {% for name in readouts.dimensions %}
        when dimension = {{ loop.index }} and segment_{{ loop.index }} is not distinct from segment then 1
        {% endfor %}
        else 0
    end
{%- endmacro %}

{# From `unranked` to `members`, whose last segment is the score's quantile. Ties stay together. #}
{% macro score_quantile_steps(readouts) %}
{% set cuts = range(1, readouts.quantiles) | list %}
score_cuts as (
    select
        {% for cut in cuts %}
        {{ mlstrat.quantile('ranked_on', mlstrat.double(cut) ~ ' / ' ~ readouts.quantiles) }} as cut_{{ cut }}{{ '' if loop.last else ',' }}
        {% endfor %}
    from unranked
),
{% set level %}1{% for cut in cuts %} + case when ranked_on > cut_{{ cut }} then 1 else 0 end{% endfor %}{% endset %}
members {{ mlstrat.as_inlined() }} (
    select unranked.*, {{ mlstrat.text(level) }} as segment_{{ readouts.dimensions | length }}
    from unranked
    cross join score_cuts
)
{%- endmacro %}

{% macro most_segments() %}{{ return(60) }}{% endmacro %}

{% macro many_segments_fault() %}
    select
        'There are ' || {{ mlstrat.with_commas('sum(levels) over ()') }} || ' segments, ' || {{ mlstrat.with_commas('levels') }} || ' of them in ' || among
            || ', and the limit is {{ mlstrat.most_segments() }}. Group its values, or segment by fewer columns.' as message
    from (select among, count(*) as levels from segments group by among) as counted
    where (select count(*) from segments) > {{ mlstrat.most_segments() }}
    order by levels desc, among asc
    limit 1
{%- endmacro %}
