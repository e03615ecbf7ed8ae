{# From `adjusted` to `estimates`: the blocked difference in means and its variance. Every
   method ends here. docs/methods.md gives the formulas.

   The variance is the largest of a few `candidates`. Each is also found for
   effect - lift * control mean, at lifts of -1 and 1, from which the lift's interval follows. #}
{% macro blocked_difference_steps(study, estimand) %}
{% set population = estimand == 'population' %}
{% set evens = population and study.cluster is not none %}
{% set rows = [] %}
{% for y in study.outcomes %}
    {% do rows.append([
        loop.index | string,
        't.r_' ~ y ~ ' - c.r_' ~ y, 't.e_' ~ y ~ ' - c.e_' ~ y, 't.' ~ y, 'c.' ~ y,
        't.var_e_' ~ y, 'c.var_e_' ~ y, 't.var_' ~ y, 'c.var_' ~ y, 'c.cov_' ~ y
    ]) %}
{% endfor %}
{% if evens %}
{{ mlstrat.uneven_cluster_steps(study) }},
{% endif %}
cell_moments {{ mlstrat.as_materialized() }} (
    select
        {% for y in study.outcomes %}
        avg({{ y }}) as {{ y }}, avg(r_{{ y }}) as r_{{ y }}, avg(e_{{ y }}) as e_{{ y }},
        coalesce(var_samp({{ y }}), 0) as var_{{ y }}, coalesce(var_samp(e_{{ y }}), 0) as var_e_{{ y }}, coalesce(covar_samp({{ y }}, e_{{ y }}), 0) as cov_{{ y }},
        {% endfor %}
        comparison, treated, block
    from {{ 'evened' if evens else 'adjusted' }}
    group by comparison, treated, block
),
block_moments {{ mlstrat.as_materialized() }} (
    select
        b.comparison, share, n1, n0, is_small, between_weight, centre_weight,
{{ mlstrat.stack(['metric', 'difference', 'e_difference', 'mean1', 'mean0', 'e_var1', 'e_var0', 'var1', 'var0', 'cov0'], rows) }}
    from block_weights as b
    join cell_moments as t on t.comparison = b.comparison and t.block = b.block and t.treated = 1
    join cell_moments as c on c.comparison = b.comparison and c.block = b.block and c.treated = 0
),
means as (
    select
        comparison, metric,
        sum(share * difference) as effect,
        sum(share * mean0) as control_mean,
        sum(share * e_difference) as e_effect,
        sum(centre_weight * e_difference) as e_centre,
        sum(centre_weight * mean0) as control_centre,
        sum(n1 * mean1) / sum(n1) as plain_mean1,
        sum(n0 * mean0) / sum(n0) as plain_mean0
    from block_moments
    group by comparison, metric
),
at_lifts as (
    select *, step - 1 as lift from (select *, {{ mlstrat.series(3) }} as step from means) as tripled
),
block_terms as (
    select
        b.comparison, b.metric, lift, effect, control_mean, share, n1, n0, is_small, between_weight,
        e_difference - e_effect - lift * (mean0 - control_mean) as from_effect,
        e_difference - e_centre - lift * (mean0 - control_centre) as from_centre,
        e_var1 as v1,
        greatest(e_var0 + 2 * lift * cov0 + lift * lift * var0, 0) as v0,
        (n1 - 1) * var1 + n1 * (mean1 - plain_mean1) * (mean1 - plain_mean1) as squares1,
        (n0 - 1) * var0 + n0 * (mean0 - plain_mean0) * (mean0 - plain_mean0) as squares0
    from block_moments as b
    join at_lifts as s on s.comparison = b.comparison and s.metric = b.metric
),
sums as (
    select
        comparison, metric, lift,
        max(effect) as effect,
        max(control_mean) as control_mean,
        sum(case when is_small then 0 else share * share * v1 / n1 end) as within1,
        sum(case when is_small then 0 else share * share * v0 / n0 end) as within0,
        {% set between = 'between_weight * from_centre * from_centre' %}
        {% set pooled = 'share * share * ' ~ mlstrat.pooled_variance('(n1 - 1) * v1 + (n0 - 1) * v0') %}
        sum({{ between }}) as between_small,
        sum(case when is_small then 0 else {{ pooled }} end) as pooled_large,
        {# A pair has nothing to pool, and a lone block with a single unit in an arm no variance at all. #}
        sum(case when is_small and between_weight is not null then coalesce({{ pooled }}, {{ between }}) else between_weight end) as pooled_small,
        sum(case when is_small then 0 else share * (from_effect * from_effect - (1 - share) * (v1 / n1 + v0 / n0)) end) as large_heterogeneity,
        sum(case when is_small then share * from_effect else 0 end) as small_offset,
        sum(n1) as n1,
        sum(n0) as n0,
        sum(squares1) as squares1,
        sum(squares0) as squares0
    from block_terms
    group by comparison, metric, lift
),
parts {{ mlstrat.as_materialized() }} (
    select
        s.*, c.df as full_df, c.small_df, totals.blocks, f.note,
        {{ 'df_factor' if evens else '1' }} as df_factor,
        coalesce(f.columns_used, 0) as columns_used,
        within1 + within0 as within_arms,
        {# Fitted residuals are too small by (df - q) / df, and leave-one-out ones too large. #}
        (c.df + coalesce(f.imbalance, 0)) / (c.df {{ '+' if population else '-' }} coalesce(f.columns_used, 0)) as fit_cost,
        {# The small blocks enter as one block. #}
        (large_heterogeneity + coalesce((small_offset * small_offset - (1 - small_share) * between_small) / nullif(small_share, 0), 0)) / all_units as heterogeneity,
        case
            when blocks > 1 then {{ 'effective_df' if population else 'large_df' }}
            else {{ mlstrat.satterthwaite('within1', 'n1 - 1', 'within0', 'n0 - 1') }}
        end as within_df
    from sums as s
    join comparisons as c on c.comparison = s.comparison
    cross join totals
    {% if evens %}
    join evenness on evenness.comparison = s.comparison
    {% endif %}
    left join fit_notes as f on f.comparison = s.comparison and f.metric = s.metric
),
{# A small arm seldom holds the rare large values of a skewed outcome. The pooled variance lets the
   other arm show them. #}
{% set variances = [] %}
{% for within in (['within_arms + between_small', 'pooled_large + pooled_small'] if population else ['within_arms + between_small']) %}
    {% for spread in (['0', 'heterogeneity'] if population else ['0']) %}
        {% do variances.append(["'" ~ within ~ ' + ' ~ spread ~ "'", '(' ~ within ~ ') * fit_cost + ' ~ spread]) %}
    {% endfor %}
{% endfor %}
candidates {{ mlstrat.as_materialized() }} (
    select
        comparison, metric, lift,
{{ mlstrat.stack(['candidate', 'variance'], variances) }}
    from parts
),
{% set large = 'greatest(within_arms, pooled_large)' if population else 'within_arms' %}
{% set small = 'greatest(between_small, pooled_small)' if population else 'between_small' %}
{% set plain = 'squares1 / nullif(n1 * (n1 - 1), 0) + squares0 / nullif(n0 * (n0 - 1), 0)' %}
estimates {{ mlstrat.as_materialized() }} (
    select
        comparison, metric, effect, control_mean, blocks, note, variance, n1 + n0 as units,
        {{ 'greatest(' ~ plain ~ ', ' ~ mlstrat.pooled_variance('squares1 + squares0') ~ ')' if population else plain }} as plain_variance,
        greatest(1, {{ mlstrat.satterthwaite(large, 'within_df', small, 'small_df') }} * df_factor * (full_df - columns_used) / full_df) as df,
        case when sqrt({{ large }} + {{ small }}) > rounding then sqrt(variance) end as std_error,
        abs(effect) <= rounding as is_zero,
        case when abs(control_mean) > rounding then control_mean end as lift_base
    from (
        {# Anything smaller than `rounding` is rounding error. #}
        select p.*, largest.variance, 1e-14 * (abs(control_mean) + abs(effect) + sqrt((squares1 + squares0) / (n1 + n0))) as rounding
        from parts as p
        join (select comparison, metric, max(variance) as variance from candidates where lift = 0 group by comparison, metric) as largest
            on largest.comparison = p.comparison and largest.metric = p.metric
        where p.lift = 0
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
