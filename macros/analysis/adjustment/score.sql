{# The step `scored`: the rows of `source` with r_<outcome>, each outcome less its regression on
   the score. Blocks remove most of the score's variation, but not in a heavy tail.

   There is one slope for each comparison, fitted with both columns centred in each `part`, and
   only where `allowed`. Without a score, r_<outcome> is the outcome. #}
{% macro score_steps(source, study, prefixes, part, allowed) %}
{% set pairs = [] %}
{% for fit in study.fits %}
    {% for outcome in mlstrat.fit_outcomes(fit, prefixes) %}{% do pairs.append({'outcome': outcome, 'score': fit.score}) %}{% endfor %}
{% endfor %}
{% if study.score is not none %}
score_slopes as (
    select
        {% for pair in pairs %}
        case when sum({{ pair.score }}_spread) > 1e-10 and sum(units) >= {{ mlstrat.fewest_for_score() }} and {{ allowed }} then sum({{ pair.outcome }}_product) / sum({{ pair.score }}_spread) else 0 end as {{ pair.outcome }}_slope,
        {% endfor %}
        comparison
    from (
        select
            {% for pair in pairs %}
            count(*) * covar_pop({{ pair.outcome }}, {{ pair.score }}) as {{ pair.outcome }}_product,
            {% endfor %}
            {% for score in study.scores %}
            count(*) * var_pop({{ score }}) as {{ score }}_spread,
            {% endfor %}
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
        {% for pair in pairs %}
        {{ pair.outcome }}{{ '' if study.score is none else ' - ' ~ pair.outcome ~ '_slope * ' ~ pair.score }} as r_{{ pair.outcome }},
        {% endfor %}
        u.*
    from {{ source }} as u
    {% if study.score is not none %}
    {{ mlstrat.look_up('score_slopes', 'score_slopes') }} on score_slopes.comparison = u.comparison
    {% endif %}
)
{%- endmacro %}

{# Two means, and ten degrees of freedom for the slope. #}
{% macro fewest_for_score() %}{{ return(12) }}{% endmacro %}
