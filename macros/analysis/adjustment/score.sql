{# The step `scored`: the rows of `source` with r_<outcome>, each outcome less its regression on
   the score. Blocks remove most of the score's variation, but not in a heavy tail.

   There is one slope for each comparison, fitted with both columns centred in each `part`, and
   only where `allowed`. Without a score, r_<outcome> is the outcome. #}
{% macro score_steps(source, study, outcomes, part, allowed) %}
{% if study.score is not none %}
score_slopes as (
    select
        {% for column in outcomes %}
        case when sum(spread) > 1e-10 and {{ allowed }} then sum({{ column }}_product) / sum(spread) else 0 end as {{ column }}_slope,
        {% endfor %}
        comparison
    from (
        select
            {% for column in outcomes %}
            count(*) * covar_pop({{ column }}, x0) as {{ column }}_product,
            {% endfor %}
            count(*) * var_pop(x0) as spread,
            count(*) as units,
            comparison
        from {{ source }}
        group by {{ part }}
    ) as parts
    group by comparison
),
{% endif %}
scored {{ mlstrat.as_inlined() }} (
    select
        {% for column in outcomes %}
        {{ column }}{{ '' if study.score is none else ' - ' ~ column ~ '_slope * x0' }} as r_{{ column }},
        {% endfor %}
        u.*
    from {{ source }} as u
    {% if study.score is not none %}
    join score_slopes on score_slopes.comparison = u.comparison
    {% endif %}
)
{%- endmacro %}
