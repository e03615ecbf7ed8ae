{# What it takes for every engine to compute a score to the same last bit. #}

{# An expression that adds up the comma-separated `terms` from left to right. They read the
   `inputs`, each computed once, as mlstrat_in.x0, mlstrat_in.x1 and so on. The terms go in a list
   because a chain of additions would nest too deep. #}
{% macro sum_of_terms(inputs, terms) %}{{ return(adapter.dispatch('sum_of_terms', 'mlstrat')(inputs, terms)) }}{% endmacro %}


{% macro duckdb__sum_of_terms(inputs, terms) -%}
list_reduce(list_transform([struct_pack(
    {% for input in inputs %}
    x{{ loop.index0 }} := {{ input }}{{ '' if loop.last else ',' }}
    {% endfor %}
)], lambda mlstrat_in: [
{{ terms }}
])[1], lambda total, term: total + term)
{%- endmacro %}


{# The offset keeps the planner from copying each input into every split. Compiling the trees
   would take far longer than running them, so a dbt model turns that off. #}
{% macro postgres__sum_of_terms(inputs, terms) -%}
{% if model is defined and model.resource_type == 'model' %}{% do config(pre_hook='set local jit = off') %}{% endif -%}
(select sum(term order by place) from (select
    {% for input in inputs %}
    {{ input }} as x{{ loop.index0 }}{{ '' if loop.last else ',' }}
    {% endfor %}
offset 0) as mlstrat_in, unnest(cast(array[
{{ terms }}
] as double precision[])) with ordinality as terms (term, place))
{%- endmacro %}


{# Spark interprets a lambda, so the trees never meet the limits of generated code. #}
{% macro spark__sum_of_terms(inputs, terms) -%}
aggregate(transform(array(struct(
    {% for input in inputs %}
    {{ input }} as x{{ loop.index0 }}{{ '' if loop.last else ',' }}
    {% endfor %}
)), mlstrat_in -> array(
{{ terms }}
))[0], 0D, (total, term) -> total + term)
{%- endmacro %}
