{# From `shape_moments` to `estimates`: the blocked difference in means and its variance, for each
   measure. Every method ends here. docs/methods.md gives the formulas.

   The variance is the largest of a few `candidates`. Each is found for the effect (`term` 0), and
   for the products that Fieller's intervals need: the control mean's with the effect and with itself
   (1 and 2), and the take-up's (3 and 4). #}
{% macro blocked_difference_steps(study, options) %}
{% set population = options.estimand == 'population' %}
{% set has_take_up = study.readouts.received is not none %}
weighted_shapes {{ mlstrat.as_materialized() }} (
    select m.*, copies, share, is_small, between_weight, centre_weight
    from shape_moments as m
    join shapes on {{ mlstrat.same_shape('shapes', 'm') }}
),
means {{ mlstrat.as_materialized() }} (
    select
        comparison, metric,
        sum(copies * share * difference) as effect,
        sum(copies * share * mean0) as control_mean,
        {{ 'sum(copies * share * t_difference)' if has_take_up else mlstrat.double('0') }} as take_up,
        sum(copies * share * e_difference) as e_effect,
        sum(copies * centre_weight * e_difference) as e_centre,
        sum(copies * centre_weight * mean0) as control_centre,
        {% if has_take_up %}
        sum(copies * centre_weight * t_difference) as take_up_centre,
        {% endif %}
        {% for side in ['1', '0'] %}
        sum(copies * n{{ side }}) as units{{ side }},
        sum(copies * n{{ side }} * mean{{ side }}) / sum(copies * n{{ side }}) as plain_mean{{ side }}{{ '' if loop.last else ',' }}
        {% endfor %}
    from weighted_shapes
    group by comparison, metric
),
{# A term is the product of a and b, each measured from its mean or from the small blocks' centre.
   Over a shape's blocks, that averages to the product of their means plus their `spread`. #}
shape_terms as (
    select
        b.comparison, b.metric, term, effect, control_mean, take_up, copies, share, n1, n0, is_small, between_weight,
        {% for factor, of_effect in [['a', '0, 1, 3'], ['b', '0']] %}
        {% for origin, effect, control, take_up in [['mean', 'e_effect', 'control_mean', 'take_up'], ['centre', 'e_centre', 'control_centre', 'take_up_centre']] %}
        case when term in ({{ of_effect }}) then e_difference - {{ effect }} when term < 3 then mean0 - {{ control }}{{ ' else t_difference - ' ~ take_up if has_take_up else '' }} end as {{ factor }}_from_{{ origin }},
        {% endfor %}
        {% endfor %}
        case term when 0 then e_spread when 1 then joint_spread{{ ' when 3 then t_joint_spread when 4 then t_spread' if has_take_up else '' }} else spread0 end as spread,
        case term when 0 then e_var1{{ ' when 3 then t_cov1 when 4 then t_var1' if has_take_up else '' }} else 0 end as v1,
        case term when 0 then e_var0 when 1 then -cov0{{ ' when 3 then t_cov0 when 4 then t_var0' if has_take_up else '' }} else var0 end as v0,
        (n1 - 1) * var1 + n1 * (spread1 + (mean1 - plain_mean1) * (mean1 - plain_mean1)) as squares1,
        (n0 - 1) * var0 + n0 * (spread0 + (mean0 - plain_mean0) * (mean0 - plain_mean0)) as squares0
    from weighted_shapes as b
    join (select *, {{ mlstrat.series(5 if has_take_up else 3) }} as term from means) as s on s.comparison = b.comparison and s.metric = b.metric
),
sums as (
    select
        comparison, metric, term,
        max(effect) as effect,
        max(control_mean) as control_mean,
        max(take_up) as take_up,
        sum(case when is_small then 0 else copies * share * share * v1 / n1 end) as within1,
        sum(case when is_small then 0 else copies * share * share * v0 / n0 end) as within0,
        {% set between = 'copies * between_weight * (a_from_centre * b_from_centre + spread)' %}
        {% set pooled = 'copies * share * share * ' ~ mlstrat.pooled_variance('(n1 - 1) * v1 + (n0 - 1) * v0') %}
        sum({{ between }}) as between_small,
        sum(case when is_small then 0 else {{ pooled }} end) as pooled_large,
        {# A pair has nothing to pool, and a lone block with a single unit in an arm no variance at all. #}
        sum(case when is_small and between_weight is not null then coalesce({{ pooled }}, {{ between }}) else between_weight end) as pooled_small,
        sum(case when is_small then 0 else copies * share * (a_from_mean * b_from_mean + spread - (1 - share) * (v1 / n1 + v0 / n0)) end) as large_heterogeneity,
        sum(case when is_small then copies * share * a_from_mean else 0 end) * sum(case when is_small then copies * share * b_from_mean else 0 end) as small_offset,
        sum(copies * n1) as n1,
        sum(copies * n0) as n0,
        sum(copies * squares1) as squares1,
        sum(copies * squares0) as squares0
    from shape_terms
    group by comparison, metric, term
),
parts {{ mlstrat.as_materialized() }} (
    select
        s.*, c.df as full_df, c.small_df, totals.blocks,
        {% if study.is_linearised %}
        is_defined, has_spread, could_adjust and between_small is not null as could_adjust, {{ 'df_factor' if population else '1' }} as df_factor,
        {% else %}
        true as is_defined, true as has_spread, between_small is not null as could_adjust, 1 as df_factor,
        {% endif %}
        f.note,
        coalesce(f.columns_used, 0) as columns_used,
        coalesce(f.fit_cost, 1) as fit_cost,
        within1 + within0 as within_arms,
        {# The small blocks enter as one block. #}
        (large_heterogeneity + coalesce((small_offset - (1 - small_share) * between_small) / nullif(small_share, 0), 0)) / all_units as heterogeneity,
        {% if options.method == 'lin' and not population %}
        large_df as within_df
        {% else %}
        {# Welch's df grows when a small arm happens to be tight, which is when it misleads. #}
        {% set welch = mlstrat.satterthwaite('within1', 'n1 - 1', 'within0', 'n0 - 1') %}
        {% if population %}
        least(effective_df, case when blocks = 1 then {{ welch }} end) as within_df
        {% else %}
        case when blocks = 1 then {{ welch }} else large_df end as within_df
        {% endif %}
        {% endif %}
    from sums as s
    join comparisons as c on c.comparison = s.comparison
    cross join totals
    {% if study.is_linearised %}
    join evenness on evenness.comparison = s.comparison and evenness.metric = s.metric
    {% endif %}
    left join fit_notes as f on f.comparison = s.comparison and f.metric = s.metric
),
{# A small arm seldom holds the rare large values of a skewed outcome. The pooled variance lets the
   other arm show them. #}
{% set variances = [] %}
{% set own_spread = 'within_arms + between_small' %}
{% set pooled_spread = 'pooled_large + pooled_small' %}
{# The guard on subsets takes that care under either estimand. #}
{% set textbook = 'greatest(' ~ own_spread ~ ', case when metric = ' ~ mlstrat.membership() ~ ' then ' ~ pooled_spread ~ ' end)' if study.readouts.has_subsets else own_spread %}
{% for within in ([own_spread, pooled_spread] if population else [textbook]) %}
    {% for spread in (['0', 'heterogeneity'] if population else ['0']) %}
        {% do variances.append(["'" ~ within ~ ' + ' ~ spread ~ "'", '(' ~ within ~ ') * fit_cost + ' ~ spread]) %}
    {% endfor %}
{% endfor %}
candidates {{ mlstrat.as_materialized() }} (
    select
        comparison, metric, term,
{{ mlstrat.stack(['candidate', 'variance'], variances) }}
    from parts
),
{% set large = 'greatest(within_arms, pooled_large)' if population else 'within_arms' %}
{% set small = 'greatest(between_small, pooled_small)' if population else 'between_small' %}
{% set plain = 'squares1 / nullif(n1 * (n1 - 1), 0) + squares0 / nullif(n0 * (n0 - 1), 0)' %}
estimates {{ mlstrat.as_materialized() }} (
    select
        comparison, metric, blocks, note, could_adjust, variance, n1 + n0 as units,
        case when is_defined then effect end as effect,
        case when is_defined then control_mean end as control_mean,
        case when is_defined then take_up end as take_up,
        {{ 'greatest(' ~ plain ~ ', ' ~ mlstrat.pooled_variance('squares1 + squares0') ~ ')' if population else plain }} as plain_variance,
        greatest(1, {{ mlstrat.satterthwaite(large, 'within_df', small, 'small_df') }} * df_factor * (full_df - columns_used) / full_df) as df,
        case when sqrt({{ large }} + {{ small }}) > rounding then sqrt(variance) end as std_error,
        abs(effect) <= rounding as is_zero,
        case when is_defined and abs(control_mean) > rounding then control_mean end as lift_base,
        case when is_defined and abs(take_up) > 1e-12 then take_up end as complier_base
    from (
        {# Anything smaller than `rounding` is rounding error. #}
        select
            p.*,
            case when has_spread then largest.variance end as variance,
            1e-14 * (abs(control_mean) + abs(effect) + sqrt((squares1 + squares0) / (n1 + n0))) as rounding
        from parts as p
        join (select comparison, metric, max(variance) as variance from candidates where term = 0 group by comparison, metric) as largest
            on largest.comparison = p.comparison and largest.metric = p.metric
        where p.term = 0
    ) as joined
)
{%- endmacro %}

{# The variance of a difference in means where both arms have the same spread. #}
{% macro pooled_variance(squares) %}({{ squares }}) / nullif(n1 + n0 - 2, 0) * (1 / n1 + 1 / n0){% endmacro %}

{# The degrees of freedom of a + b. #}
{% macro satterthwaite(a, a_df, b, b_df) -%}
case
            when {{ a }} > 0 and {{ b }} > 0 then 1 / (power({{ a }} / ({{ a }} + {{ b }}), 2) / ({{ a_df }}) + power({{ b }} / ({{ a }} + {{ b }}), 2) / ({{ b_df }}))
            when {{ a }} > 0 then {{ a_df }}
            else {{ b_df }}
        end
{%- endmacro %}
