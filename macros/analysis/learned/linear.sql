{# One row for each randomized unit: its `features` as x0, x1, ..., the mean `y` of its observed
   members, and their number as its `weight`. #}
{% macro learned_units(layout, folds, features, outcome) %}
{% set clustered = layout.cluster is not none %}
select u.*, f.block, f.arm, f.fold
from (
    select
        {% for feature in features %}
        {{ 'avg(case when ' ~ layout.founder ~ ' then ' ~ feature ~ ' end)' if clustered else feature }} as x{{ loop.index0 }},
        {% endfor %}
        {% if clustered %}
        avg({{ outcome }}) as y,
        {{ mlstrat.double('count(' ~ outcome ~ ')') }} as weight,
        {% else %}
        {{ outcome }} as y,
        {{ mlstrat.double('case when ' ~ outcome ~ ' is null then 0 else 1 end') }} as weight,
        {% endif %}
        {{ mlstrat.learned_id(layout) }} as id
    from {{ layout.rows }} as t
    {% if clustered %}
    group by {{ mlstrat.learned_id(layout) }}
    {% endif %}
) as u
join {{ folds }} as f on f.id = u.id
{% endmacro %}

{# For each arm and fold, the number of observed units, and their weights' sum and sum of squares. #}
{% macro learned_weights(units) %}
select arm, fold, count(*) as units, sum(weight) as weights, sum(weight * weight) as squares
from {{ units }}
where weight > 0
group by arm, fold
{% endmacro %}

{# The step `fit_rows`, whose columns c0, c1, ... are a constant, the `width` features, the outcome,
   and then the last feature and the outcome without the centring in blocks.

   The columns are those whose spread makes the estimate's variance. So each is a unit's total less
   what its arm's mean would give, which is zero for a unit that was not observed. In a `blocked`
   design it is then centred in its block, or in its fold's part of it: slopes that explained the
   differences between blocks would only add noise. #}
{% macro learned_fit_row_steps(units, width, blocked) %}
{% set columns = [] %}
{% for place in range(width) %}{% do columns.append('x' ~ place) %}{% endfor %}
{% do columns.append('y') %}
arm_means {{ mlstrat.as_materialized() }} (
    select
        {% for column in columns %}
        sum(weight * {{ column }}) / sum(weight) as {{ column }},
        {% endfor %}
        arm
    from {{ units }}
    group by arm
),
deviations {{ mlstrat.as_inlined() }} (
    select
        {% for column in columns %}
        weight * coalesce(u.{{ column }} - m.{{ column }}, 0) as {{ column }},
        {% endfor %}
        u.arm, block, fold
    from {{ units }} as u
    join arm_means as m on m.arm = u.arm
),
{% if blocked %}
block_means as (
    select
        {% for column in columns %}
        avg({{ column }}) as {{ column }},
        {% endfor %}
        block, fold
    from deviations
    group by block, fold
),
{% endif %}
fit_rows as (
    select
        u.arm, u.fold, {{ mlstrat.double(1) }} as c0,
        {% for column in columns %}
        u.{{ column }}{{ ' - m.' ~ column if blocked else '' }} as c{{ loop.index }},
        {% endfor %}
        u.{{ columns[-2] }} as c{{ width + 2 }},
        u.y as c{{ width + 3 }}
    from deviations as u
    {% if blocked %}
    join block_means as m on m.block = u.block and m.fold = u.fold
    {% endif %}
    {{ mlstrat.computed_once() }}
)
{%- endmacro %}

{% macro learned_fit_rows(units, width, blocked) %}
with {{ mlstrat.learned_fit_row_steps(units, width, blocked) }}
select * from fit_rows
{% endmacro %}

{# The sum of each of the `pairs` of columns' products, for each arm and fold. #}
{% macro learned_cross_products(units, width, blocked, pairs) %}
with {{ mlstrat.learned_fit_row_steps(units, width, blocked) }}
select
    arm, fold,
    {% for i, j in pairs %}
    sum(c{{ i }} * c{{ j }}) as p{{ loop.index }}{{ '' if loop.last else ',' }}
    {% endfor %}
from fit_rows
group by arm, fold
{% endmacro %}
