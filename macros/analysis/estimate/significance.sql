{# From `estimates` to `judged`, which adds the `p_value` and the `critical` t. `single_p_value` is
   for one look at the data, even where the others hold for any number. #}
{% macro significance_steps(has_segments, options) %}
t_ratios as (
    {% if has_segments %}
    select e.*, effect / sqrt(std_error * std_error + coalesce(unseen_variance, 0)) as t
    from estimates as e
    left join {{ mlstrat.unseen_variances() }} as u on u.comparison = e.comparison and u.metric = e.metric
    {% else %}
    select *, effect / std_error as t from estimates
    {% endif %}
),
{{ mlstrat.student_t_steps('tails', 't_ratios', ['comparison', 'metric'], options.alpha) }},
judged {{ mlstrat.as_materialized() }} (
    select
        e.*,
        case when e.variance >= 0 and e.is_zero then 1 else {{ mlstrat.anytime_p_value() if options.anytime else 'tails.p_value' }} end as p_value,
        {{ mlstrat.anytime_critical(options.alpha) if options.anytime else 'tails.critical' }} as critical,
        tails.p_value as single_p_value
    from {{ mlstrat.with_precision('t_ratios', options) if options.anytime else 't_ratios' }} as e
    left join tails on tails.comparison = e.comparison and tails.metric = e.metric
)
{%- endmacro %}

{# Whether the measure in `row` differs between the arms, even if it varies within neither. #}
{% macro differs(row, level) -%}
coalesce({{ row }}.single_p_value < {{ level }}, not {{ row }}.is_zero and {{ row }}.effect * {{ row }}.effect > 16 * {{ row }}.variance, false)
{%- endmacro %}
