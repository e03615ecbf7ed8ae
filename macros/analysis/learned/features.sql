{# What Python needs to know to turn covariates into numbers. The columns are stacked, because a
   select list has no room for several aggregates of each of 1,500 columns. Nothing here may fail
   on bad data: the guard has the better message. #}

{# For each of the `covariates`, numbers or times, by its `place`: how many values the guard
   would refuse, and the spread of the others in the rows that are `counted`. #}
{% macro learned_number_profile(rows, covariates, counted) %}
{% set items = [] %}
{% for covariate in covariates %}
    {% set column = 't.' ~ mlstrat.quote(covariate.name) %}
    {% set readable = mlstrat.learned_number(covariate) %}
    {% if not (covariate.is_typed or covariate.is_time) %}
        {% set readable = 'case when ' ~ mlstrat.is_numeric(column) ~ ' then ' ~ readable ~ ' end' %}
    {% endif %}
    {% do items.append([loop.index0 | string, column ~ ' is not null', readable]) %}
{% endfor %}
select
    place,
    count(case when is_known and not is_usable then 1 end) as faults,
    min(counted_value) < max(counted_value) as varies,
    avg(counted_value) as mean,
    stddev_pop(counted_value) as spread
from (
    select place, is_known, coalesce(abs(x) <= 1e60, false) as is_usable, case when is_counted and abs(x) <= 1e60 then x end as counted_value
    from (
        select
            {{ counted }} as is_counted,
{{ mlstrat.stack(['place', 'is_known', 'x'], items) }}
        from {{ rows }} as t
    ) as stacked
) as judged
group by place
{% endmacro %}

{# The `most` commonest texts of each column, by its `place`. Engines sort text differently, so
   ties go by a hash. #}
{% macro learned_level_profile(rows, names, counted, most) %}
{% set items = [] %}
{% for name in names %}
    {% do items.append([loop.index0 | string, mlstrat.text('t.' ~ mlstrat.quote(name))]) %}
{% endfor %}
select *
from (
    select
        place, level, copies,
        cast(sum(copies) over (partition by place) as bigint) as known,
        count(*) over (partition by place) as levels,
        row_number() over (partition by place order by copies desc, {{ mlstrat.digest_key(mlstrat.digest('level'), 0) }}) as level_rank
    from (
        select place, level, count(*) as copies
        from (
            select
{{ mlstrat.stack(['place', 'level'], items) }}
            from {{ rows }} as t
            where {{ counted }}
        ) as stacked
        where level is not null
        group by place, level
    ) as counts
) as ranked
where level_rank <= {{ most }}
{% endmacro %}

{# The `place` of each column that is NULL in all the `matches` of a condition, and the share of the
   other rows in which it is. #}
{% macro learned_null_wherever(rows, names, condition) %}
{% set items = [] %}
{% for name in names %}
    {% do items.append([loop.index0 | string, 't.' ~ mlstrat.quote(name) ~ ' is not null']) %}
{% endfor %}
select
    place,
    count(case when is_match then 1 end) as matches,
    coalesce(avg({{ mlstrat.double('case when is_match then null when is_known then 0 else 1 end') }}), 0) as null_elsewhere
from (
    select
        {{ condition }} as is_match,
{{ mlstrat.stack(['place', 'is_known'], items) }}
    from {{ rows }} as t
) as stacked
group by place
having bool_or(is_match) and not bool_or(is_match and is_known)
{% endmacro %}

{# A covariate as a double: a time counts seconds. Where Python knows that the type is an integer or
   a double, a plain cast spares wide tables the tests of their types. #}
{% macro learned_number(covariate) -%}
{% set column = 't.' ~ mlstrat.quote(covariate.name) -%}
{% if covariate.is_time -%}
({{ mlstrat.double(mlstrat.microseconds(column)) }} / 1000000)
{%- else -%}
{{ mlstrat.double(column) if covariate.is_typed else mlstrat.number(column) }}
{%- endif %}
{%- endmacro %}

{% macro learned_indicator(name, level) -%}
{% set text = mlstrat.text('t.' ~ mlstrat.quote(name)) -%}
{{ mlstrat.double('case when ' ~ text ~ ' = ' ~ mlstrat.literal(level) ~ ' then 1 when ' ~ text ~ ' is not null then 0 end') }}
{%- endmacro %}
