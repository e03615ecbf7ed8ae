{# A query for the rows of `source` with `p_adjusted`, which allows for all of their tests.

   Holm's correction is for `family`s of rows, in each of which `p` already allows for the others: a
   p-value is multiplied by the families that still have one as large. Plain Holm has a family for
   each row. #}
{% macro with_correction(source, correction, p, family) -%}
{% set order = 'rows unbounded preceding' -%}
(
        select
            *,
            {% if correction == 'benjamini_hochberg' %}
            case when {{ p }} is not null then least(1, min({{ p }} * tests / turn) over (order by turn desc {{ order }})) end as p_adjusted
            {% else %}
            case when {{ p }} is not null then least(1, max({{ p }} * families_left) over (order by turn asc {{ order }})) end as p_adjusted
            {% endif %}
        from (
            select *, sum(ends_family) over (order by turn desc {{ order }}) as families_left
            from (
                select *, case when turn = max(case when {{ p }} is not null then turn end) over (partition by {{ family }}) then 1 else 0 end as ends_family
                from (select *, row_number() over (order by {{ p }} asc nulls last) as turn, count({{ p }}) over () as tests from {{ source }}) as ranked
            ) as marked
        ) as counted
    )
{%- endmacro %}
