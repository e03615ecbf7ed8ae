{# The units, with totals of their events before and after a cut-off: see docs/unit-table.md. #}
{% macro unit_table(units, events, unit=none, time=none, values=[], as_of=none, lookback=none, horizon=none, through=none, prefix='') %}
{% set windows = mlstrat.windows(unit, time, values, as_of, lookback, horizon, through, prefix) %}
{% set unit = 't.' ~ mlstrat.quote(windows.unit) %}
{% set as_of = 't.' ~ mlstrat.quote(windows.as_of) if windows.cutoff is none else mlstrat.instant(mlstrat.literal(windows.cutoff)) %}
{% set through = 'current_timestamp' if windows.through is none else mlstrat.instant(mlstrat.literal(windows.through)) %}
{% set query %}
{# These two come first and have names of their own, so that no step hides a user's table. #}
with mlstrat_units {{ mlstrat.as_materialized() }} (
    select * from {{ units }} as t
),
mlstrat_events {{ mlstrat.as_inlined() }} (
    select
        {% for name in windows.amounts %}
        t.{{ mlstrat.quote(name) }} as value_{{ loop.index }},
        {% endfor %}
        t.{{ mlstrat.quote(windows.time) }} as moment,
        {{ unit }} as unit
    from {{ events }} as t
    where {{ unit }} is not null
),
{# Ids are matched as text, so that the guard, and no engine's casts, judge their types. #}
input {{ mlstrat.as_materialized() }} (
    select
        *,
        {{ mlstrat.label('unit') }} as id,
        {{ mlstrat.microseconds('as_of') }} as cutoff,
        {{ mlstrat.microseconds('through') }} as data_end
    from (select {{ unit }} as unit, {{ as_of }} as as_of, {{ through }} as through from mlstrat_units as t) as named
),
observed as (
    select unit, id, cutoff
    from input
    {% if windows.horizon > 0 %}
    where cutoff + {{ mlstrat.days(windows.horizon) }} <= data_end
    {% endif %}
),
{# The events in a unit's windows, and those that may be: the guard refuses them. #}
counted {{ mlstrat.as_materialized() }} (
    select *
    from (
        select e.*, o.unit as owner, {{ mlstrat.microseconds('e.moment') }} - o.cutoff as elapsed
        from mlstrat_events as e
        left join observed as o on o.id = {{ mlstrat.label('e.unit') }}
    ) as placed
    where (owner is not null and coalesce(elapsed between -{{ mlstrat.days(windows.lookback) }} and {{ mlstrat.days(windows.horizon) - 1 }}, true))
        or {{ mlstrat.is_inexact_id('unit') }}
),
{{ mlstrat.guard_step('guard', mlstrat.unit_table_faults(windows)) }},
amounts as (
    select
        {% for name in windows.amounts %}
        coalesce({{ mlstrat.number('value_' ~ loop.index) }}, 0) as amount_{{ loop.index }},
        {% endfor %}
        owner,
        elapsed
    from counted
    where {{ mlstrat.passed('guard') }}
),
totals as (
    select
        {% for column in windows.columns %}
        {{ column.total }} as total_{{ loop.index }},
        {% endfor %}
        owner
    from {{ mlstrat.gathered('amounts', 'owner') if windows.amounts | length > 0 else 'amounts' }}
    group by owner
)
select
    t.*
    {% for column in windows.columns %}
    , coalesce(totals.total_{{ loop.index }}, {{ column.without }}) as {{ mlstrat.quote(column.name) }}
    {% endfor %}
from mlstrat_units as t
left join observed as o on o.unit = {{ unit }}
left join totals on totals.owner = o.unit
{# One condition, so that the guard is heard even when no unit is observed. #}
where (o.unit is not null) = {{ mlstrat.passed('guard') }}
{% endset %}
{{ mlstrat.whole_query(query) }}
{% endmacro %}
