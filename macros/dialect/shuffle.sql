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
