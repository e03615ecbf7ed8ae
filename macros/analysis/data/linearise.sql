{# Clusters, ratio metrics, attrition and subsets are all one thing: a total over a size.

   `means` lists each such total: its `column`, the `value` of one member, and the size that it is
   `per`. `sizes` lists the sizes: `everyone`; the `people` in the subset; those of them who were
   `seen<metric>`; and a ratio's w<metric>. `carried` are the columns that adjustment leaves alone. #}
{% macro unit_totals(study, for_test) %}
    {% set readouts = study.readouts %}
    {% set has_attrition = study.missing == 'attrition' %}
    {% set inside = 'inside * ' if readouts.has_subsets else '' %}
    {% set sizes = [{'column': 'people', 'value': 'inside'}] %}
    {% set means = [] %}
    {% set carried = [] %}
    {% set outcomes = [] %}
    {% for outcome in study.outcomes %}
        {% set m = loop.index %}
        {% set seen = inside ~ ('o' ~ m ~ ' * ' if has_attrition else '') %}
        {% set per_seen = 'seen' ~ m if has_attrition else 'people' %}
        {% set per = 'w' ~ m if m in study.ratios else per_seen %}
        {% do outcomes.append({'metric': m, 'per': per, 'per_seen': per_seen}) %}
        {% do means.append({'column': outcome, 'value': seen ~ outcome, 'per': per}) %}
        {% if m in study.ratios %}
            {% do sizes.append({'column': per, 'value': seen ~ per}) %}
        {% endif %}
        {% if has_attrition %}
            {% do sizes.append({'column': per_seen, 'value': seen ~ '1'}) %}
        {% endif %}
        {% if for_test %}
            {% do means.append({'column': 'z' ~ m, 'value': mlstrat.double('treated') ~ ' * ' ~ seen ~ (per if m in study.ratios else '1'), 'per': per}) %}
        {% elif has_attrition %}
            {% do means.append({'column': 'o' ~ m, 'value': seen ~ '1', 'per': 'people'}) %}
            {% do carried.append('o' ~ m) %}
        {% endif %}
        {% if readouts.received is not none %}
            {% do means.append({'column': 't' ~ m, 'value': seen ~ 'received', 'per': per_seen}) %}
            {% do carried.append('t' ~ m) %}
        {% endif %}
        {% for prediction in mlstrat.compared_predictions(study, m) %}
            {% do means.append({'column': prediction.column, 'value': seen ~ prediction.value, 'per': per_seen}) %}
        {% endfor %}
    {% endfor %}

    {% set widths = [] %}
    {% for fit in study.fits %}
        {% do widths.append(fit.columns | length) %}
        {% if has_attrition %}
            {% for column in fit.columns %}
                {% do means.append({'column': column, 'value': inside ~ 'o' ~ fit.metrics[0] ~ ' * ' ~ fit.sources[loop.index0], 'per': 'seen' ~ fit.metrics[0]}) %}
            {% endfor %}
        {% endif %}
    {% endfor %}
    {% if not has_attrition %}
        {% for column in study.sources %}{% do means.append({'column': column, 'value': inside ~ column, 'per': 'people'}) %}{% endfor %}
    {% endif %}
    {% if readouts.has_subsets %}
        {% do sizes.append({'column': 'everyone', 'value': '1'}) %}
        {% do means.append({'column': 'membership', 'value': 'inside', 'per': 'everyone'}) %}
        {% do carried.extend(['membership', 'id']) %}
    {% endif %}

    {% set summed = [] %}
    {% for mean in means %}{% do summed.append({'column': mean.column, 'value': mean.value}) %}{% endfor %}
    {% if study.is_linearised %}
        {% do summed.extend(sizes) %}
        {% do carried.append('even_share') %}
        {% for size in sizes %}{% do carried.append(size.column ~ '_share') %}{% endfor %}
    {% endif %}
    {{ return({
        'means': means,
        'sizes': sizes,
        'summed': summed,
        'outcomes': outcomes,
        'carried': (carried + ['treated', 'block']) | join(', '),
        'fewest_to_adjust': mlstrat.fewest_in_arm(widths | max)
    }) }}
{% endmacro %}

{# From `source`, which has a `weight`, to `linearised`: values whose weighted mean in each `part`
   is total over size, and whose spread is that ratio's to first order. From here on every unit is
   like any other, but for <size>_share, its share of the part's size, and `even_share`, what that
   would be if all had one size. `part_sums` has the totals.

   Where too few units are in the subset or observed to fit slopes, the predictors are zeros. #}
{% macro linearise_steps(study, totals, source, part) %}
part_sums {{ mlstrat.as_materialized() }} (
    select
        {% for mean in totals.means %}
        coalesce(sum(weight * {{ mean.column }}) / nullif(sum(weight * {{ mean.per }}), 0), 0) as {{ mean.column }}_mean,
        {% endfor %}
        {% for size in totals.sizes %}
        {% set column = size.column %}
        coalesce(1 / nullif(sum(weight * {{ column }}), 0), 0) as {{ column }}_reciprocal,
        sum(power(weight * {{ column }}, 2)) / nullif(power(sum(weight * {{ column }}), 2), 0) as {{ column }}_concentration,
        {{ mlstrat.double('count(nullif(' ~ column ~ ', 0))') }} as {{ column }}_counted,
        min(case when count(nullif({{ column }}, 0)) >= least(count(*), {{ totals.fewest_to_adjust }}) then 1 else 0 end) over (partition by comparison) as {{ column }}_adjusts,
        {% endfor %}
        sum(weight * weight) / power(sum(weight), 2) as even_concentration,
        sum(weight) as total_weight,
        {{ mlstrat.double('count(*)') }} as units,
        cast(sum(people) as bigint) as members,
        {{ part | join(', ') }}
    from {{ source }}
    group by {{ part | join(', ') }}
),
linearised {{ mlstrat.as_materialized() }} (
    select
        {% for mean in totals.means %}
        ({{ mean.column }}_mean + ({{ mean.column }} - {{ mean.column }}_mean * {{ mean.per }}) * {{ mean.per }}_reciprocal * total_weight){{ ' * ' ~ mean.per ~ '_adjusts' if mean.column in study.predictors else '' }} as {{ mean.column }},
        {% endfor %}
        {% for size in totals.sizes %}
        weight * {{ size.column }} * {{ size.column }}_reciprocal as {{ size.column }}_share,
        {% endfor %}
        weight / total_weight as even_share,
        u.comparison, u.treated, block, id
    from {{ source }} as u
    {{ mlstrat.look_up('part_sums', 's') }} on {% for key in part %}{{ '' if loop.first else ' and ' }}s.{{ key }} = u.{{ key }}{% endfor %}

)
{%- endmacro %}

{# The step `name`: the rows of `source` with their `weight` in their arm's blocked mean. #}
{% macro weighted_step(name, source) %}
{{ name }} {{ mlstrat.as_inlined() }} (
    select c.*, b.share / case when c.treated = 1 then b.n1 else b.n0 end as weight
    from {{ source }} as c
    left join block_counts as b on b.comparison = c.comparison and b.block = c.block
)
{%- endmacro %}
