{# The step `name`: for each of the `measures` of `source`, each arm and each group of `keys`, the
   blocked `difference` from the control, per person, and how unusual it is.

   If treatment changes nothing, every value stays as it is when the labels are shuffled within the
   blocks. So the difference's variance and skewness are known exactly, and need no estimate, in
   pairs as in any other block.

   A small arm that draws a few outliers gives a long tail. So z is shrunk as Wilson and Hilferty
   shrink a gamma variable, by the skewness of those terms that stretch the tail where it lies.
   Its square is the `statistic`. #}
{% macro shuffled_difference_steps(name, source, keys, measures, clustered) %}
{% set group = keys + ['comparison'] %}
{% set rows = [] %}
{% for m in measures %}
    {% do rows.append([m.item, m.category, m.column ~ '_total', m.column ~ '_variance', m.column ~ '_cubes', m.column ~ '_absolute']) %}
{% endfor %}
{{ name }}_units {{ mlstrat.as_materialized() if clustered else mlstrat.as_inlined() }} (
    select
        {% for m in measures %}
        {{ mlstrat.double('sum(' ~ m.column ~ ')' if clustered else m.column) }} as {{ m.column }},
        {% endfor %}
        {{ 'count(*)' if clustered else '1' }} as people, {{ group | join(', ') }}, block, treated
    from {{ source }} as s
    join sides on sides.arm = s.arm
    {% if clustered %}
    group by {{ group | join(', ') }}, block, treated, cluster_id
    {% endif %}
),
{{ name }}_blocks as (
    select
        *,
        n * n / (n1 * (n - n1)) as first_weight,
        n * n * n / (n1 * (n - n1) * (n - 1)) as second_weight,
        power(n, 5) * (n - 2 * n1) / (power(n1 * (n - n1), 2) * (n - 1) * greatest(n - 2, 1)) as third_weight
    from (
        select
            {% for m in measures %}
            avg({{ m.column }}) as {{ m.column }},
            {% endfor %}
            {{ group | join(', ') }}, block, {{ mlstrat.double('count(*)') }} as n, {{ mlstrat.double('sum(treated)') }} as n1
        from {{ name }}_units
        group by {{ group | join(', ') }}, block
        having min(treated) < max(treated)
    ) as complete
    {{ mlstrat.computed_once() }}
),
{{ name }}_moments {{ mlstrat.as_materialized() }} (
    select
        {% for m in measures %}
        {% set x = m.column %}
        sum(first_weight * treated * {{ x }}) as {{ x }}_total,
        sum(second_weight * {{ x }} * {{ x }}) as {{ x }}_variance,
        sum(third_weight * {{ x }} * {{ x }} * {{ x }}) as {{ x }}_cubes,
        sum(abs(third_weight * {{ x }} * {{ x }} * {{ x }})) as {{ x }}_absolute,
        {% endfor %}
        {{ group | join(', ') }}, {{ mlstrat.double('sum(people)') }} as people
    from (
        select
            {% for m in measures %}
            u.{{ m.column }} - b.{{ m.column }} as {{ m.column }},
            {% endfor %}
            u.{{ group | join(', u.') }}, people, treated, first_weight, second_weight, third_weight
        from {{ name }}_units as u
        join {{ name }}_blocks as b on b.block = u.block{% for key in group %} and b.{{ key }} = u.{{ key }}{% endfor %}

        {{ mlstrat.computed_once() }}
    ) as centred
    group by {{ group | join(', ') }}
),
{{ name }} as (
    select
        measure as item, measure_category as category, comparison as arm,
        coalesce(z * spread, 0) / people as difference,
        coalesce(spread, 0) / people as std_error,
        coalesce(power(3 * z / (root * root + root + 1), 2), 0) as statistic
    from (
        select *, total / spread as z, cbrt(1 + (absolute_cubes * abs(total) + cubes * total) / (4 * power(spread, 4))) as root
        from (
            {# Less than this is rounding error: the value is the same throughout each block. #}
            select *, case when variance > 1e-22 * people then sqrt(variance) end as spread
            from (
                select
                    comparison, people,
{{ mlstrat.stack(['measure', 'measure_category', 'total', 'variance', 'cubes', 'absolute_cubes'], rows) }}
                from {{ name }}_moments
            ) as stacked
        ) as with_spread
    ) as scaled
)
{%- endmacro %}
