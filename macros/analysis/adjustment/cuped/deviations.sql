{# From `fit_rows` and `fit_cells` to `deviations`, if the query goes by unit. A unit deviates from
   its cell's mean. A small block's difference deviates from the centre. #}
{% macro deviation_steps(study, kept) %}
{% set columns = [] %}
{% for x in study.predictors %}{% do columns.append({'name': x, 'value': x}) %}{% endfor %}
{% for y in study.outcomes %}{% do columns.append({'name': y, 'value': mlstrat.scored_outcome(study, y)}) %}{% endfor %}
block_means {{ mlstrat.as_materialized() }} (
    select b.*, share, is_small, centre_weight, n1_weight, n0_weight
    from (
        select
            {% for column in columns %}
            t.{{ column.value }} as {{ column.name }}_mean1, c.{{ column.value }} as {{ column.name }}_mean0,
            {% endfor %}
            t.block, {{ mlstrat.shape_of_cells() }}
{{ mlstrat.paired_cells('fit_cells', mlstrat.by_unit()) }}
    ) as b
    join fit_shapes as s on {{ mlstrat.same_shape('s', 'b') }}
),
centres as (
    select
        {% for column in columns %}
        sum(centre_weight * ({{ column.name }}_mean1 - {{ column.name }}_mean0)) as {{ column.name }}_centre,
        {% endfor %}
        comparison
    from block_means
    group by comparison
),
block_offsets as (
    select
        {% for column in columns %}
        case when is_small then {{ column.name }}_mean0 + {{ column.name }}_centre - {{ column.name }}_mean1 else {{ column.name }}_mean1 end as {{ column.name }}_offset1,
        case when is_small then 0 else {{ column.name }}_mean0 end as {{ column.name }}_offset0,
        {% endfor %}
        {{ mlstrat.double('case when is_small then 0 else 1 end') }} as own_part,
        b.comparison, block, share, n1, n0, n1_weight, n0_weight
    from block_means as b
    {{ mlstrat.look_up('centres', 'centres') }} on centres.comparison = b.comparison
),
{% set n = 'case when treated = 1 then n1 else n0 end' %}
deviations {{ kept }} (
    select
        {% for column in columns %}
        own_part * {{ column.value }} - case when treated = 1 then {{ column.name }}_offset1 else {{ column.name }}_offset0 end as d_{{ column.name }},
        {% endfor %}
        case when treated = 1 then n1_weight else n0_weight end as weight,
        {{ n }} / case when own_part = 0 then 1 else {{ n }} - 1 end as leverage_scale,
        (2 * treated - 1) * share / {{ n }} as contrast,
        u.*
    from (select * from fit_rows where {{ mlstrat.by_unit() }}) as u
    left join block_offsets as b on b.comparison = u.comparison and b.block = u.block
    {{ mlstrat.computed_once() }}
)
{%- endmacro %}
