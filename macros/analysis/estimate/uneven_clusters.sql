{# A large cluster pulls its arm's mean towards itself and hides its own residual, and a few large
   ones carry the variance. Left alone, that rejects 8 to 18% of true nulls.

   `evened` is `adjusted` with each residual enlarged by its cluster's excess leverage, and
   `evenness` has the factor by which the degrees of freedom shrink. With clusters of one size,
   neither changes anything. #}
{% macro uneven_cluster_steps(study) %}
evened as (
    select
        {% for y in study.outcomes %}
        {{ y }}, r_{{ y }},
        e_{{ y }} + (e_{{ y }} - sum(even_share * e_{{ y }}) over (partition by comparison, treated)) * excess / (1 - excess) as e_{{ y }},
        {% endfor %}
        comparison, treated, block
    from (select *, greatest(people_share - even_share, 0) as excess from adjusted) as with_excess
),
evenness as (
    select comparison, least(1, sum(even_share * even_share) / sum(people_share * people_share)) as df_factor
    from per_person
    group by comparison
)
{%- endmacro %}
