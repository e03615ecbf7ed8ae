{# The two parts of a randomization test that are as large as units times draws, and must not be kept. #}

{# A query for each `block_number` and `draw`, with the `k` of its `place_in_block` whose `random` is
   least. That is a number below 2^31, from the keys of a row u of `units` and a row d of `draws`. #}
{% macro shuffled_places(units, draws, random) %}{{ return(adapter.dispatch('shuffled_places', 'mlstrat')(units, draws, random)) }}{% endmacro %}

{% macro default__shuffled_places(units, draws, random) %}
        select block_number, draw, place_in_block
        from (
            select
                block_number, draw, place_in_block, k,
                row_number() over (partition by block_number, draw order by {{ random }}, place_in_block) as turn
            from {{ units }} as u
            cross join {{ draws }} as d
        ) as turns
        where turn <= k
{% endmacro %}

{# A window would hold every unit of every draw at once. #}
{% macro duckdb__shuffled_places(units, draws, random) %}
        select
            block_number, draw,
            unnest(list_slice(list_sort(list_transform(members, lambda u: {{ random }} * 1000000 + u.place_in_block), 'ASC'), 1, cast(k as bigint))) % 1000000 as place_in_block
        from (
            select block_number, k, list(struct_pack(key_1, key_2, place_in_block)) as members from {{ units }} group by block_number, k
        ) as blocks
        cross join {{ draws }} as d
{% endmacro %}


{# A query for rows that add up to each `comparison`, `metric` and `draw` of the `terms`. From the
   `bundle_terms` of a row b of `bundle_keys`, a row d of `draw_keys` takes the one at `place`, from 0. #}
{% macro picked_terms(terms, place) %}{{ return(adapter.dispatch('picked_terms', 'mlstrat')(terms, place)) }}{% endmacro %}

{% macro default__picked_terms(terms, place) %}
        select t.comparison, t.metric, picked.draw, {{ terms | join(', ') }}
        from (select draw, first_entry + {{ place }} as entry from bundle_keys as b cross join draw_keys as d) as picked
        join bundle_terms as t on t.entry = picked.entry
{% endmacro %}

{# A join would write every pick to disk, so a bundle's entries are arrays. So would sums that
   outgrew work_mem, so the draws go in runs. Reading `entries` makes the bundles the outer loop. #}
{% macro postgres__picked_terms(terms, place) %}
        (
            with tables as materialized (
                select t.*, key_1, key_2, entries
                from (
                    select {% for term in terms %}array_agg({{ term }} order by entry) as {{ term }}, {% endfor %}comparison, metric, first_entry
                    from bundle_terms
                    where not is_exact
                    group by comparison, metric, first_entry
                ) as t
                join bundle_keys as k on k.first_entry = t.first_entry
            )
            select summed.*
            from (
                select array_agg(draw) as draws, array_agg(key_1) as keys_1, array_agg(key_2) as keys_2
                from draw_keys
                group by draw / (1 + 10000 / (select count(*) from tests))
            ) as run
            cross join lateral (
                select comparison, metric, draw{% for term in terms %}, sum({{ term }}){% endfor %}

                from (
                    select comparison, metric, draw{% for term in terms %}, {{ term }}[place] as {{ term }}{% endfor %}

                    from (
                        select b.*, draw, cast(1 + {{ place }} as integer) as place
                        from tables as b
                        cross join lateral (select unnest(draws) as draw, unnest(keys_1) as key_1, unnest(keys_2) as key_2 where entries > 0) as d
                        offset 0
                    ) as placed
                    offset 0
                ) as picked
                group by comparison, metric, draw
            ) as summed
        )
{% endmacro %}

{# A join would shuffle every pick. #}
{% macro spark__picked_terms(terms, place) %}
        select comparison, metric, draw{% for term in terms %}, picked.{{ term }}{% endfor %}

        from (
            select /*+ broadcast(d) */ t.comparison, t.metric, draw, listed[cast({{ place }} as int)] as picked
            from (
                select comparison, metric, first_entry, sort_array(collect_list(struct(entry, {{ terms | join(', ') }}))) as listed
                from bundle_terms
                where not is_exact
                group by comparison, metric, first_entry
            ) as t
            join bundle_keys as b on b.first_entry = t.first_entry
            cross join draw_keys as d
        ) as picks
{% endmacro %}
