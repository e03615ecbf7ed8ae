{# Intervals and p-values that hold however often they are read. They come from the likelihood ratio
   of Student's t, mixed over a normal prior on the effect. `u` is the data's precision over the
   prior's, set so that the interval is near its narrowest at the planned number of units. #}
{% macro with_precision(source, options) -%}
(
        select
            s.*,
            all_units / {{ options.planned_units }} * (-2 * ln({{ options.alpha }}) + ln(1 - 2 * ln({{ options.alpha }}))) as u,
            totals.blocks >= 25 or all_units >= 100 as has_started
        from {{ source }} as s
        cross join totals
    )
{%- endmacro %}

{% macro anytime_p_value() -%}
{% set ratio = 'power(least(abs(e.t), 1e100), 2) / e.df' -%}
case
            when e.std_error is not null and not has_started then 1
            when e.std_error is not null then exp(greatest(-700, least(0, ln(1 + u) / 2 - (e.df + 1) / 2 * ({{ mlstrat.log1p(ratio) }} - {{ mlstrat.log1p(ratio ~ ' / (1 + u)') }}))))
        end
{%- endmacro %}

{% macro anytime_critical(alpha) -%}
{% set k = 'power(' ~ alpha ~ ' * ' ~ alpha ~ ' / (1 + u), 1 / (e.df + 1))' -%}
case
            when e.std_error is not null and has_started and {{ k }} > 1 / (1 + u) then sqrt(e.df * (1 - {{ k }}) / ({{ k }} - 1 / (1 + u)))
            when e.std_error is not null then {{ mlstrat.infinity() }}
        end
{%- endmacro %}
