{# A sample of a skewed outcome that missed its rare large values looks both lower and surer than it
   is. With no effect the two arms err alike, and the p-value holds. A large effect breaks that
   balance, so the interval is stretched, by a share that grows with the skewness and vanishes as
   the smaller arm grows. docs/accuracy.md has the alternatives.

   From `source` to `stretches`: that share for each comparison and metric, unless its size alone makes
   that negligible. Where only a share of the units is `counted`, the linearised values' squared
   skewness is theirs over that share. #}
{% macro stretch_steps(source, study, totals) %}
{% set most = 'sqrt(2 * (units1 + units0)) / least(units1, units0)' %}
{% set rows = [] %}
{% for y in study.outcomes %}
    {% set d = '(' ~ y ~ ' - ' ~ y ~ '_mean)' %}
    {% do rows.append([
        loop.index | string,
        'coalesce(power(avg(' ~ d ~ ' * ' ~ d ~ ' * ' ~ d ~ ') / nullif(power(avg(' ~ d ~ ' * ' ~ d ~ '), 1.5), 0), 2), 0)',
        mlstrat.double('greatest(count(nullif(' ~ totals.outcomes[loop.index0].per ~ '_share, 0)), 1)') ~ ' / count(*)' if study.is_linearised else '1'
    ]) %}
{% endfor %}
plain_means {{ mlstrat.as_materialized() }} (
    select
        {% for y in study.outcomes %}
        max(case when metric = {{ loop.index }} then case when treated = 1 then plain_mean1 else plain_mean0 end end) as {{ y }}_mean,
        {% endfor %}
        min(least(units1, units0)) as arm_units, means.comparison, treated
    from means
    join sides on sides.comparison = means.comparison
    {% if not study.is_linearised %}
    where (select max({{ most }}) from means) >= {{ mlstrat.negligible() }}
    {% endif %}
    group by means.comparison, treated
),
stretches {{ mlstrat.as_materialized() }} (
    select
        comparison, metric,
        squared_skewness / fewest as rarity,
        least(0.5, least(4 * greatest(squared_skewness - 1 / counted, 0), sqrt(2 * units / counted)) / fewest) as stretch
    from (
        select
            u.comparison, count(*) as units, min(arm_units) as fewest,
{{ mlstrat.stack(['metric', 'squared_skewness', 'counted'], rows) }}
        from {{ source }} as u
        {{ mlstrat.look_up('plain_means', 'm') }} on m.comparison = u.comparison and m.treated = u.treated
        where (select count(*) from plain_means) > 0
        group by u.comparison
    ) as skews
    {% if not study.is_linearised %}
    where sqrt(2 * units) / fewest >= {{ mlstrat.negligible() }}
    {% endif %}
)
{%- endmacro %}

{# A refinement that cannot widen an interval by this share is not worth a pass over the units. #}
{% macro negligible() %}0.005{% endmacro %}

{# A limit moved away from its estimate. It keeps its sign, and so its agreement with the p-value. #}
{% macro stretched(limit, estimate, options) -%}
{% if options.estimand == 'sample' -%}
{{ limit }}
{%- else -%}
case
        when stretch > 0 and abs({{ limit }}) < {{ mlstrat.infinity() }}
            then greatest(least(({{ limit }}) / 3, 3 * ({{ limit }})), least(greatest(({{ limit }}) / 3, 3 * ({{ limit }})), {{ limit }} + stretch * ({{ limit }} - {{ estimate }})))
        else {{ limit }}
    end
{%- endif %}
{%- endmacro %}
