{# From `fit_rows` and `fit_cells` to `deviations`, if the query goes by unit. A unit
   deviates from its cell's mean. A small block's difference deviates from the centre. #}
{% macro deviation_steps(study, kept) %}
{% set columns = [] %}
{% for x in study.predictors %}{% do columns.append({'name': x, 'value': x}) %}{% endfor %}
{% for y in study.outcomes %}{% do columns.append({'name': y, 'value': mlstrat.scored_outcome(study, y)}) %}{% endfor %}
block_weights {{ mlstrat.as_materialized() }} (
    select b.block, s.*
    from (select * from block_counts where {{ mlstrat.by_unit() }}) as b
    left join fit_shapes as s on {{ mlstrat.same_shape('s', 'b') }}
),
small_controls as (
    select c.*
    from (select * from fit_cells where treated = 0) as c
    join (select * from block_weights where is_small) as b on b.comparison = c.comparison and b.block = c.block
),
centres as (
    select
        {% for column in columns %}
        sum((2 * treated - 1) * centre_weight * {{ column.value }}) as {{ column.value }},
        {% endfor %}
        c.comparison
    from fit_cells as c
    join (select * from block_weights where centre_weight > 0) as b on b.comparison = c.comparison and b.block = c.block
    group by c.comparison
),
cell_offsets as (
    select
        {% for column in columns %}
        case when is_small then c.treated * (control.{{ column.value }} + centres.{{ column.value }} - c.{{ column.value }}) else c.{{ column.value }} end as {{ column.name }}_offset,
        {% endfor %}
        {{ mlstrat.double('case when is_small then 0 else 1 end') }} as own_part,
        case when c.treated = 1 then n1_weight else n0_weight end as weight,
        case when is_small then c.n else c.n / (c.n - 1) end as leverage_scale,
        (2 * c.treated - 1) * share / c.n as contrast,
        c.comparison, c.treated, c.block
    from (select * from fit_cells where {{ mlstrat.by_unit() }}) as c
    left join block_weights as b on b.comparison = c.comparison and b.block = c.block
    left join centres on centres.comparison = c.comparison
    left join small_controls as control on control.comparison = c.comparison and control.block = c.block
),
deviations {{ kept }} (
    select
        {% for column in columns %}
        own_part * {{ column.value }} - {{ column.name }}_offset as d_{{ column.name }},
        {% endfor %}
        weight, leverage_scale, contrast, u.*
    from (select * from fit_rows where {{ mlstrat.by_unit() }}) as u
    left join cell_offsets as c on c.comparison = u.comparison and c.treated = u.treated and c.block = u.block
    {{ mlstrat.computed_once() }}
)
{%- endmacro %}
