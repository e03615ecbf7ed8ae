{# From `estimates` to `judged`, which adds the `p_value` and the `critical` t. `single_p_value` is
   for one look at the data, even where the others hold for any number. #}
{% macro significance_steps(options) %}
{{ mlstrat.student_t_steps('tails', '(select *, effect / std_error as t from estimates) as ratios', ['comparison', 'metric'], options.alpha) }},
judged {{ mlstrat.as_materialized() }} (
    select
        e.*,
        case when e.variance >= 0 and e.is_zero then 1 else {{ mlstrat.anytime_p_value() if options.anytime else 'tails.p_value' }} end as p_value,
        {{ mlstrat.anytime_critical(options.alpha) if options.anytime else 'tails.critical' }} as critical,
        tails.p_value as single_p_value
    from {{ mlstrat.with_precision('estimates', options) if options.anytime else 'estimates' }} as e
    left join tails on tails.comparison = e.comparison and tails.metric = e.metric
)
{%- endmacro %}

{# Whether the measure in `row` differs between the arms, even if it varies within neither. #}
{% macro differs(row, level) -%}
coalesce({{ row }}.single_p_value < {{ level }}, not {{ row }}.is_zero and {{ row }}.effect * {{ row }}.effect > 16 * {{ row }}.variance, false)
{%- endmacro %}
