{# Numbers as messages and notes spell them. #}
{% macro with_decimals(value, digits) %}{{ mlstrat.text('cast(' ~ value ~ ' as decimal(18, ' ~ digits ~ '))') }}{% endmacro %}

{% macro percent(share) %}{{ mlstrat.with_decimals('100 * (' ~ share ~ ')', 1) }} || '%'{% endmacro %}
