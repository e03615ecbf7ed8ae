{# From `test_units` to `draws`, in plain SQL. A draw holds the blocked differences of y and z
   (dy, dz) and their variances and covariance (cyy, cyz, czz). Draw 0 is the observed one.

   Listed blocks are bundled, and every combination of a bundle's splits is summed once, so a draw
   takes one lookup for several blocks. An entry costs about ten lookups to make, so few draws get
   small bundles. An exact test is one bundle, whose entries are its draws. #}
{% macro draw_steps(study, test) %}
{% set sums = 'sum(dy) as dy, sum(dz) as dz, sum(cyy) as cyy, sum(cyz) as cyz, sum(czz) as czz' %}
{% set terms = ['dy', 'dz', 'cyy', 'cyz', 'czz'] %}
{{ mlstrat.split_steps(study, test) }},
bundled_blocks {{ mlstrat.as_materialized() }} (
    select
        comparison, block_number, is_exact,
        cast(splits as bigint) as splits,
        min(block_number) over whole_bundle as bundle,
        cast(round(exp(sum(ln(splits)) over whole_bundle)) as bigint) as entries,
        cast(round(exp(sum(ln(splits)) over (partition by comparison, shape, batch order by block_number)) / splits) as bigint) as stride
    from (
        select
            *,
            case when is_exact then 0 else splits end as shape,
            case when is_exact then 0 else floor((row_number() over (partition by comparison, splits order by block_number) - 1) / greatest(1, floor(ln(least(300, {{ test.draws }} / 10.0)) / ln(splits)))) end as batch
        from draw_blocks
        where is_listed and not is_approximate
    ) as batched
    window whole_bundle as (partition by comparison, shape, batch)
),
bundles {{ mlstrat.as_materialized() }} (
    select *, cast(sum(entries) over (order by bundle) - entries as bigint) as first_entry
    from (select comparison, bundle, entries, is_exact from bundled_blocks where block_number = bundle) as firsts
),
bundle_terms {{ mlstrat.as_materialized() }} (
    select t.comparison, t.metric, e.is_exact, e.first_entry, e.first_entry + e.entry as entry, {{ sums }}
    from (
        select block_number, stride, splits, bundles.is_exact, first_entry, {{ mlstrat.series('bundles.entries') }} as entry
        from bundled_blocks
        join bundles on bundles.bundle = bundled_blocks.bundle
    ) as e
    join split_terms as t on t.kind = 'listed' and t.block_number = e.block_number and t.split = {{ mlstrat.quotient('e.entry', 'e.stride') }} % e.splits
    group by t.comparison, t.metric, e.is_exact, e.first_entry, e.entry
),
{{ mlstrat.random_keys_step('bundle_keys', '(select * from bundles where not is_exact)', mlstrat.text('bundle'), test) }},
draws {{ mlstrat.as_materialized() }} (
    select comparison, metric, draw, {{ sums }}
    from (
        select comparison, metric, split as draw, {{ terms | join(', ') }} from split_terms where kind <> 'listed'
        union all
        select comparison, metric, 1 + entry, {{ terms | join(', ') }} from bundle_terms where is_exact
        union all
{{ mlstrat.picked_terms(terms, mlstrat.random_number('b', 'd') ~ ' % entries') }}
    ) as parts
    group by comparison, metric, draw
)
{%- endmacro %}
