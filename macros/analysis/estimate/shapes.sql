{# What the counts alone say about the variance. Blocks with the same counts have one shape, and
   weigh alike, so `shapes` has a row for each, with its number of `copies` and one copy's weights.

   A block with one unit in an arm is small: it has no variance of its own. The small blocks add
   sum(between_weight * (difference - centre)^2), where the centre is the blocks' differences
   averaged by `centre_weight`. Small blocks of one size are compared with their mean, and mixed
   sizes follow Pashley and Miratrix. Where one of them holds half of their units, that fails, and
   each is compared with the rest of the experiment instead. #}
{% macro shape_steps() %}
shape_counts {{ mlstrat.as_materialized() }} (
    select comparison, units, share, n1, n0, least(n1, n0) = 1 as is_small, {{ mlstrat.double('count(*)') }} as copies
    from block_counts
    group by comparison, units, share, n1, n0
),
small_blocks as (
    select
        comparison,
        sum(copies) as small_count,
        max(small_share) as small_share,
        case
            when sum(copies) > 1 and min(units) = max(units) then 'equal'
            when 2 * max(units) < sum(copies * units) then 'mixed'
            else 'lone'
        end as kind,
        sum(copies * share * share / nullif(small_share - 2 * share, 0)) as total_h
    from (
        select *, sum(copies * share) over (partition by comparison) as small_share
        from shape_counts
        where is_small
    ) as small
    group by comparison
),
shapes {{ mlstrat.as_materialized() }} (
    select
        b.*,
        case
            when not is_small then 0
            when kind = 'equal' then share * share * small_count / (small_count - 1)
            when kind = 'mixed' then small_share * small_share * share * share / (small_share - 2 * share) / (small_share + total_h)
            else share * share / nullif((1 - share) * (1 - share), 0)
        end as between_weight,
        case when kind = 'lone' then share when is_small then share / small_share else 0 end as centre_weight
    from shape_counts as b
    left join small_blocks as s on s.comparison = b.comparison
),
{# `effective_df` is Satterthwaite's for equal variances. With equal shares and sizes it is
   `large_df`; otherwise it is less, since the cells that weigh most have the fewest units. #}
comparisons {{ mlstrat.as_materialized() }} (
    select
        *,
        large_df + small_df as df
    from (
        select
            comparison,
            sum(case when is_small then 0 else copies * (n1 + n0 - 2) end) as large_df,
            coalesce(
                power(sum(case when not is_small then copies * share * share * (1 / n1 + 1 / n0) end), 2)
                    / sum(case when not is_small then copies * power(share, 4) * (1 / (n1 * n1 * (n1 - 1)) + 1 / (n0 * n0 * (n0 - 1))) end),
                0
            ) as effective_df,
            case when bool_or(is_small) then greatest(sum(case when is_small then copies else 0 end) - 1, 1) else 0 end as small_df,
            sum(case when is_small then copies * share else 0 end) as small_share
        from shape_counts
        group by comparison
    ) as counted
)
{%- endmacro %}

{% macro same_shape(a, b) -%}
{% for key in ['comparison', 'units', 'n1', 'n0'] %}{{ '' if loop.first else ' and ' }}{{ a }}.{{ key }} = {{ b }}.{{ key }}{% endfor %}
{%- endmacro %}
