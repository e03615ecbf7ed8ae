{# The findings that come straight from `differences`. #}

{% macro check_balance_findings() %}
{% set detail %}
name || category || ': ' || {{ mlstrat.check_gap('difference', 2, 'standard deviations') }}
            || {{ mlstrat.check_chance(' Find out why before you rely on the effects.') }}
{%- endset %}
    select
{{ mlstrat.check_finding('balance', 'verdict', 'p_value', detail, 'v.item', 'name || category', 'arm', 'difference', 'std_error') }}
    from verdicts as d
    join variables as v on v.item = d.item and d.family = 'balance'
{%- endmacro %}

{% macro check_cluster_size_findings() %}
{% set detail %}
'The mean size of a cluster is ' || {{ mlstrat.check_gap('100 * difference', 1, 'percent') }}
            || {{ mlstrat.check_chance(' Treatment may affect who joins or stays, so analyse the members who were there at assignment.') }}
{%- endset %}
    select
{{ mlstrat.check_finding('cluster_sizes', 'verdict', 'p_value', detail, '0', 'null', 'arm', 'difference', 'std_error') }}
    from verdicts as d
    join variables as v on v.item = d.item and d.family = 'cluster_sizes'
{%- endmacro %}

{# Where NULL means zero, a difference in the NULLs is an effect and no fault. #}
{% macro check_attrition_findings(checked) %}
{% set status %}
case
            when hits is null then 'pass'
            when share = 1 or verdict is null then 'skipped'
            {% if checked.missing == 'error' %}
            when verdict = 'pass' then 'warn'
            {% endif %}
            else {{ "'skipped'" if checked.missing == 'zero' else 'verdict' }}
        end
{%- endset %}
{% set detail %}
case
            when hits is null then name || ' is never NULL.'
            when share = 1 then name || ' has no values yet.'
            when verdict is null then 'No block holds two arms to compare.'
            else name || ' is NULL in ' || {{ mlstrat.with_commas('hits') }} || ' of ' || {{ mlstrat.with_commas('people') }} || ' rows. That share is '
                || {{ mlstrat.check_gap('100 * difference', 1, 'points') }}
                {% if checked.missing == 'zero' %}
                || '. NULL counts as zero, so this is part of the effect.'
                {% else %}
                || {{ mlstrat.check_chance(' The observed units may no longer be comparable.') }}
                {% endif %}
                {% if checked.missing == 'error' %}
                || {{ mlstrat.literal(" Set missing to 'zero' if NULL means that nothing happened, or to 'attrition' if it means not observed.") }}
                {% endif %}
        end
{%- endset %}
    select
{{ mlstrat.check_finding('attrition', status, 'p_value', detail, 'v.item', 'name', 'arm', 'case when hits is null then 0 else difference end', 'std_error') }}
    from variables as v
    left join categories as c on c.item = v.item
    left join verdicts as d on d.item = v.item
    where v.family = 'attrition'
{%- endmacro %}

{% macro check_gap(difference, digits, units) -%}
{{ mlstrat.with_decimals('abs(' ~ difference ~ ')', digits) }} || ' {{ units }} ' || case when difference < -1e-12 then 'lower' else 'higher' end || ' in ' || arm || ' than in ' || control
{%- endmacro %}

{% macro check_chance(advice) -%}
case verdict when 'pass' then ', which chance can explain.' when 'warn' then ', which is rare by chance.' else ', which chance cannot explain.{{ advice }}' end
{%- endmacro %}
