{# From `measured` to the step `name`: all that the estimate needs of the units, with a row for each
   comparison, shape of block and measure. The first columns are averages over that shape's blocks,
   and each `spread` is a covariance between them. Unless it `is_adjusted`, a measure is its own residual. #}
{% macro moment_steps(name, study, numbers, is_adjusted) %}
{% set has_take_up = study.readouts.received is not none %}
{% set take_up_names = ['t_difference', 't_cov1', 't_cov0', 't_var1', 't_var0'] if has_take_up else [] %}
{% set columns = [] %}
{% set pairs = [] %}
{% set rows = [] %}
{% for number in numbers %}
    {% set y = 'y' ~ number %}
    {% set r = 'r_' ~ y if is_adjusted else y %}
    {% set e = 'e_' ~ y if is_adjusted else y %}
    {% set t = 't' ~ number %}
    {% set is_taken_up = has_take_up and number <= study.metrics | length %}
    {% do columns.extend(([y, r, e] if is_adjusted else [y]) + ([t] if is_taken_up else [])) %}
    {% do pairs.extend([mlstrat.pair(y, y)] + ([mlstrat.pair(e, e), mlstrat.pair(e, y)] if is_adjusted else []) + ([mlstrat.pair(t, t), mlstrat.pair(t, e)] if is_taken_up else [])) %}
    {% set take_up = [
        mlstrat.between_arms(t), mlstrat.within('t', t, e), mlstrat.within('c', t, e), mlstrat.within('t', t, t), mlstrat.within('c', t, t)
    ] if is_taken_up else ['0', '0', '0', '0', '0'] %}
    {% do rows.append([
        number | string, mlstrat.between_arms(r), mlstrat.between_arms(e), 't.' ~ y, 'c.' ~ y,
        mlstrat.within('t', e, e), mlstrat.within('c', e, e), mlstrat.within('t', y, y), mlstrat.within('c', y, y), mlstrat.within('c', e, y)
    ] + (take_up if has_take_up else [])) %}
{% endfor %}
{% set averaged = ['difference', 'e_difference', 'mean1', 'mean0', 'e_var1', 'e_var0', 'var1', 'var0', 'cov0'] + take_up_names %}
{{ mlstrat.cell_step('measure_cells', 'measured', columns, pairs) }},
{{ name }} as (
    select
        comparison, n1, n0, units, metric,
        {% for column in averaged %}
        avg({{ column }}) as {{ column }},
        {% endfor %}
        {% if has_take_up %}
        var_pop(t_difference) as t_spread, covar_pop(t_difference, e_difference) as t_joint_spread,
        {% endif %}
        var_pop(e_difference) as e_spread, covar_pop(e_difference, mean0) as joint_spread, var_pop(mean1) as spread1, var_pop(mean0) as spread0
    from (
        select
            {{ mlstrat.shape_of_cells() }},
{{ mlstrat.stack(['metric'] + averaged, rows) }}
{{ mlstrat.paired_cells('measure_cells', 'true') }}
    ) as blocks
    group by comparison, n1, n0, units, metric
)
{%- endmacro %}

{# A cell is an arm of a block. The step `name` has each one's size `n`, its means of the `columns`,
   and its covariance <a>_<b> of each of the `pairs`. #}
{% macro cell_step(name, source, columns, pairs) %}
{{ name }} {{ mlstrat.as_materialized() }} (
    select
        {% for column in columns %}
        avg({{ column }}) as {{ column }},
        {% endfor %}
        {% for pair in pairs %}
        covar_samp({{ pair.a }}, {{ pair.b }}) as {{ pair.a }}_{{ pair.b }},
        {% endfor %}
        {{ mlstrat.double('count(*)') }} as n, comparison, treated, block
    from {{ source }}
    group by comparison, treated, block
)
{%- endmacro %}

{% macro pair(a, b) %}{{ return({'a': a, 'b': b}) }}{% endmacro %}

{# FROM each block's treated cell as t, and its control as c. Given two plain filters, DuckDB would
   test every unit against them too, and undo the left join of look_up. The cells join last, since
   together they may be wider than a row that PostgreSQL can keep. #}
{% macro paired_cells(cells, condition) %}
    from (
        select cell.*, all_treated
        from (select * from {{ cells }} where treated = 1 and {{ condition }}) as cell
        left join treated_in_block as o on o.block = cell.block
        {{ mlstrat.computed_once() }}
    ) as t
    left join (select * from {{ cells }} where treated = (select min(treated) from arm_pairs) and {{ condition }}) as c on c.comparison = t.comparison and c.block = t.block
{%- endmacro %}

{% macro shape_of_cells() %}t.comparison, t.n as n1, c.n as n0, c.n + coalesce(all_treated, t.n) as units{% endmacro %}

{% macro between_arms(column) %}t.{{ column }} - c.{{ column }}{% endmacro %}

{% macro within(cell, a, b) %}coalesce({{ cell }}.{{ a }}_{{ b }}, 0){% endmacro %}
