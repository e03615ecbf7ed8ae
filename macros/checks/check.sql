{# What is wrong with an experiment, if anything, as a row for each finding: see docs/check.md. #}
{% macro check(data, unit=none, metrics=[], arm='arm', control='control', block='block', score=none, covariates=[], cluster=none, missing='error', arms=none, weights=none, alpha=0.001) %}
{% set checked = mlstrat.check_arguments(unit, metrics, arm, control, block, score, covariates, cluster, missing, alpha) %}
{% set has_metrics = checked.outcomes | length > 0 %}
{% set has_predictors = checked.predictors | length > 0 %}
{% set plan = mlstrat.check_plan(arms, weights) %}
{% set query %}
with {{ mlstrat.check_steps(data, checked, plan) }},
design_findings {{ mlstrat.as_materialized() }} (
{{ mlstrat.check_row_findings(checked) }}
    union all
{{ mlstrat.check_sample_ratio_finding(checked, plan) }}
    {% if checked.block is not none %}
    union all
{{ mlstrat.check_block_finding(checked) }}
    {% endif %}
)
select check_name as {{ mlstrat.quote('check') }}, status, p_value, detail, subject, arm, value, std_error
from (
    select * from design_findings
    {% if checked.cluster is not none %}
    union all
{{ mlstrat.check_cluster_size_findings() }}
    {% endif %}
    {% if has_predictors %}
    union all
{{ mlstrat.check_balance_findings() }}
    union all
{{ mlstrat.check_post_treatment_findings(checked) }}
    {% endif %}
    {% if has_metrics %}
    union all
{{ mlstrat.check_attrition_findings(checked) }}
    {% endif %}
    {% if has_metrics and checked.score is not none %}
    union all
{{ mlstrat.check_score_findings(checked) }}
    {% endif %}
) as findings
where {{ mlstrat.passed('guard') }}
order by check_order, item, subject, arm
{% endset %}
{{ mlstrat.whole_query(query) }}
{% endmacro %}

{# From the user's table to `verdicts`: the p-value and the `verdict` of each statistical test. #}
{% macro check_steps(data, checked, plan) %}
{% set has_variables = checked.outcomes | length + checked.predictors | length > 0 or checked.cluster is not none %}
{{ mlstrat.check_input_steps(data, checked, plan) }},
{{ mlstrat.check_plan_steps(checked, plan) }},
{{ mlstrat.sample_ratio_steps() }},
{% if has_variables %}
{{ mlstrat.check_difference_steps(checked) }},
{% endif %}
statistics as (
    select 'sample_ratio' as family, 0 as item, '' as category, '' as arm, {{ mlstrat.double('null') }} as difference, {{ mlstrat.double('null') }} as std_error, statistic, df, 1 as tests
    from pearson
    {% if checked.block is not none %}
    union all
    select 'broken_blocks', 0, '', arm, null, null, statistic, 1, tests from ({{ mlstrat.check_short_blocks() }}) as short_blocks
    {% endif %}
    {% if has_variables %}
    union all
    select family, item, category, arm, difference, std_error, statistic, 1, count(*) over (partition by family) from differences
    {% endif %}
),
{{ mlstrat.chi_square_step('tails', 'statistics', ['family', 'item', 'category', 'arm', 'difference', 'std_error', 'tests']) }},
{# The tests of a family share its alpha. #}
verdicts {{ mlstrat.as_materialized() }} (
    select *, case when p_value * tests < {{ checked.alpha }} then 'fail' when p_value * tests < 0.01 then 'warn' else 'pass' end as verdict
    from tails
)
{%- endmacro %}

{# The select list of a finding. All but its `name` are SQL; `item` orders the subjects. #}
{% macro check_finding(name, status, p_value, detail, item, subject, arm, value, std_error) %}
        {% set names = ['rows', 'repeated_units', 'clusters', 'sample_ratio', 'broken_blocks', 'cluster_sizes', 'balance', 'post_treatment', 'attrition', 'score'] %}
        {{ names.index(name) }} as check_order,
        {{ mlstrat.text("'" ~ name ~ "'") }} as check_name,
        {{ status }} as status,
        {{ mlstrat.double(p_value) }} as p_value,
        {{ detail }} as detail,
        {{ item }} as item,
        {{ mlstrat.text(subject) }} as subject,
        {{ mlstrat.text(arm) }} as arm,
        {{ mlstrat.double(value) }} as value,
        {{ mlstrat.double(std_error) }} as std_error
{%- endmacro %}
