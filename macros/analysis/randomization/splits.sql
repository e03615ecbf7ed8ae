{# From `test_units` to `split_terms`: what each way of splitting a block adds to a draw.

   A split is the set of units in the block's smaller arm. Its `kind` is `observed`; `listed`, one
   of all the splits of a block that has few; or `shuffled`, one random split for each draw.
   Shuffling costs a sorted key for each unit and draw, so a comparison with more than 2,000 units
   to shuffle `is_approximate`, and has only its observed split. #}
{% macro split_steps(study, test) %}
{% set rows = [] %}
{% for name in study.metrics %}{% do rows.append([loop.index | string, 'y' ~ loop.index, 'z' ~ loop.index]) %}{% endfor %}
{# Blocks are numbered by their units, so that their labels do not affect the draws. #}
draw_blocks {{ mlstrat.as_materialized() }} (
    select
        *,
        sum(case when is_listed then 0 else n end) over (partition by comparison) > 2000 as is_approximate
    from (
        select
            b.comparison, b.block, b.share, b.splits, t.is_exact,
            row_number() over (order by b.comparison, u.first_id) as block_number,
            n1 + n0 as n,
            least(n1, n0) as k,
            case when n1 <= n0 then 1 else 0 end as smaller_arm,
            t.is_exact or b.splits <= 6435 as is_listed
        from test_blocks as b
        join test_units as u on u.comparison = b.comparison and u.block = b.block and u.place_in_block = 1
        join tests as t on t.comparison = b.comparison and t.metric = 1
    ) as numbered
),
unit_values {{ mlstrat.as_materialized() }} (
    select
        block_number, place_in_block, n, k, is_listed, is_approximate,
        treated = smaller_arm as in_split,
{{ mlstrat.stack(['metric', 'y', 'z'], rows) }}
    from test_units as u
    join draw_blocks as b on b.comparison = u.comparison and b.block = u.block
),
places {{ mlstrat.as_materialized() }} (
    select block_number, place_in_block, n, k, is_listed, in_split, is_approximate
    from unit_values
    where metric = 1
),
listed_places {{ mlstrat.as_materialized() }} (
    select * from places where is_listed and not is_approximate
),
{# One join for each member, in ascending order. A listed split has at most ten. #}
listed_splits as (
    select
        m1.block_number,
        row_number() over (partition by m1.block_number order by {% for i in range(1, 11) %}m{{ i }}.place_in_block{{ '' if loop.last else ', ' }}{% endfor %}) - 1 as split,
        {% for i in range(1, 11) %}
        m{{ i }}.place_in_block as member_{{ i }}{{ '' if loop.last else ',' }}
        {% endfor %}
    from (select * from listed_places where place_in_block <= n - k + 1) as m1
    {% for i in range(2, 11) %}
    left join (select * from listed_places where k >= {{ i }} and place_in_block <= n - k + {{ i }}) as m{{ i }}
        on m{{ i }}.block_number = m1.block_number and m{{ i }}.place_in_block > m{{ i - 1 }}.place_in_block
    {% endfor %}
),
{{ mlstrat.random_keys_step('draw_keys', '(select 1 + draw as draw from (select ' ~ mlstrat.series(test.draws) ~ ' as draw) as counted)', mlstrat.text('draw'), test) }},
{{ mlstrat.random_keys_step('unit_keys', '(select * from places where not is_listed and not is_approximate)', mlstrat.text('block_number') ~ " || ':' || " ~ mlstrat.text('place_in_block'), test) }},
{% set members = [] %}
{% for i in range(1, 11) %}{% do members.append(['member_' ~ i]) %}{% endfor %}
split_members as (
    select block_number, 'observed' as kind, 0 as split, place_in_block from places where in_split
    union all
    select
        block_number, 'listed' as kind, split,
{{ mlstrat.stack(['place_in_block'], members) }}
    from listed_splits
    union all
    select block_number, 'shuffled' as kind, draw, place_in_block
    from ({{ mlstrat.shuffled_places('unit_keys', 'draw_keys', mlstrat.random_number('u', 'd')) }}) as shuffled
),
block_sums {{ mlstrat.as_materialized() }} (
    select block_number, metric, {{ mlstrat.value_sums() }}
    from unit_values
    group by block_number, metric
),
split_sums as (
    select v.block_number, metric, kind, split, {{ mlstrat.value_sums() }}
    from split_members as m
    join unit_values as v on v.block_number = m.block_number and v.place_in_block = m.place_in_block
    group by v.block_number, metric, kind, split
),
{# A block with one unit in an arm has no variance of its own, and adds its squared difference. #}
split_terms {{ mlstrat.as_materialized() }} (
    select
        comparison, s.metric, s.block_number, kind, split,
        {% for u in ['y', 'z'] %}
        (2 * smaller_arm - 1) * share * (s.{{ u }} / k - (whole.{{ u }} - s.{{ u }}) / (n - k)) as d{{ u }},
        {% endfor %}
        {% for u, v in [['y', 'y'], ['y', 'z'], ['z', 'z']] %}
        share * share * case
            when k = 1 then (s.{{ u }} - (whole.{{ u }} - s.{{ u }}) / (n - 1)) * (s.{{ v }} - (whole.{{ v }} - s.{{ v }}) / (n - 1))
            else (s.{{ u ~ v }} - s.{{ u }} * s.{{ v }} / k) / (k * (k - 1))
                + (whole.{{ u ~ v }} - s.{{ u ~ v }} - (whole.{{ u }} - s.{{ u }}) * (whole.{{ v }} - s.{{ v }}) / (n - k)) / ((n - k) * (n - k - 1))
        end as c{{ u ~ v }}{{ '' if loop.last else ',' }}
        {% endfor %}
    from split_sums as s
    join block_sums as whole on whole.block_number = s.block_number and whole.metric = s.metric
    join draw_blocks as b on b.block_number = s.block_number
)
{%- endmacro %}

{% macro value_sums() %}sum(y) as y, sum(z) as z, sum(y * y) as yy, sum(y * z) as yz, sum(z * z) as zz{% endmacro %}

{# The step `name`: the rows of `source` with two keys, hashed from the seed and `text`. #}
{% macro random_keys_step(name, source, text, test) %}
{{ name }} {{ mlstrat.as_materialized() }} (
    select *, {{ mlstrat.digest_key('digest', 0) }} % 2147483647 as key_1, {{ mlstrat.digest_key('digest', 1) }} % 2147483647 as key_2
    from (select *, {{ mlstrat.digest(test.seed ~ " || '" ~ name ~ ":' || " ~ text) }} as digest from {{ source }} as unkeyed {{ mlstrat.computed_once() }}) as hashed
)
{%- endmacro %}

{# A random number for a pair of keyed rows: their inner product, modulo a prime. A hash for each
   pair would take longer than the rest of the test. #}
{% macro random_number(a, b) %}(({{ a }}.key_1 * {{ b }}.key_1 + {{ a }}.key_2 * {{ b }}.key_2) % 2147483647){% endmacro %}
