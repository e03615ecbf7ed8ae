{# Written by Model.to_dbt. It needs the mlstrat package. #}
{% macro spend_score(alias=none) %}
{% set covariates = [
    {'name': 'plan', 'kind': 'text', 'levels': ['free', 'plus']},
    {'name': 'events_pre', 'kind': 'number', 'required': false},
    {'name': 'spend_pre', 'kind': 'number', 'required': false},
    {'name': 'spend_30d_pre', 'kind': 'number', 'required': false},
    {'name': 'recency_pre', 'kind': 'number', 'required': false},
] %}
{% set terms %}
12.824964038857054e0,
case when mlstrat_in.x0 = 0 then -1.0615553733508762e0 else 0.0e0 end,
case when mlstrat_in.x0 = 1 then 1.0615553733508762e0 else 0.0e0 end,
case when abs(mlstrat_in.x1) <= 1.7976931348623157e+308 then 1.3543178686671813e0 * mlstrat_in.x1 else 5.316641044798718e0 end,
case when abs(mlstrat_in.x2) <= 1.7976931348623157e+308 then 0.06752877168811355e0 * mlstrat_in.x2 else 4.863652111123005e0 end,
case when abs(mlstrat_in.x3) <= 1.7976931348623157e+308 then 0.16721865698575136e0 * mlstrat_in.x3 else 4.526484795447395e0 end,
case when abs(mlstrat_in.x4) <= 1.7976931348623157e+308 then -0.05098676276882916e0 * mlstrat_in.x4 else -1.79779641230401e0 end
{% endset %}
{{ return(mlstrat.model_score(covariates, terms, alias)) }}
{% endmacro %}
