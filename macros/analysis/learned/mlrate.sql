{# The rows that the models learn from: about a `share` of the founders whose `outcome` is known,
   chosen by a hash that also puts them in order. #}
{% macro learned_training_rows(layout, folds, features, outcome, share) %}
{% set digest = mlstrat.digest(mlstrat.seed_prefix(layout.seed) ~ " || 'sample:' || " ~ mlstrat.label('t.' ~ mlstrat.quote(layout.unit))) %}
select *
from (
    select
        {% for feature in features %}
        {{ feature }} as x{{ loop.index0 }},
        {% endfor %}
        {{ outcome }} as y, f.arm, f.fold, {{ mlstrat.digest_key(digest, 0) }} as sample_key
    from {{ layout.rows }} as t
    join {{ folds }} as f on f.id = {{ mlstrat.learned_id(layout) }}
    where {{ layout.founder }}
) as keyed
where y is not null and sample_key < {{ (share * 2 ** 60) | int }}
{% endmacro %}

{# The rows of one fold, for its model to score. #}
{% macro learned_fold_rows(layout, folds, features, fold) %}
select
    {% for feature in features %}
    {{ feature }} as x{{ loop.index0 }},
    {% endfor %}
    t.{{ mlstrat.quote(layout.unit) }} as id
from {{ layout.rows }} as t
join (select id from {{ folds }} where fold = {{ fold }}) as f on f.id = {{ mlstrat.learned_id(layout) }}
{% endmacro %}
