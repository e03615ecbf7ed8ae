{# The rows that the models learn from: about a `share` of the founders whose `outcome` is known,
   chosen by a hash that also puts them in order. #}
{% macro learned_training_rows(layout, folds, features, outcome, share) %}
select *
from (
    select
        {% for feature in features %}
        {{ feature }} as x{{ loop.index0 }},
        {% endfor %}
        {{ outcome }} as y, f.arm, f.fold, {{ mlstrat.sample_key(layout.unit, layout.seed) }} as sample_key
    from {{ layout.rows }} as t
    join {{ folds }} as f on f.id = {{ mlstrat.learned_id(layout) }}
    where {{ layout.founder }}
) as keyed
where y is not null and {{ mlstrat.is_sampled('sample_key', share) }}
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
