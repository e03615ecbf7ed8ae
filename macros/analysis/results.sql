{# From `judged` to the result of analyze. A readout adds its columns only when it is asked for. #}
{% macro analysis_results(study, options) %}
{% set readouts = study.readouts %}
{% set has_attrition = study.missing == 'attrition' %}
{% set has_take_up = readouts.received is not none %}
{% set metrics = '(select * from judged where metric <= ' ~ study.metrics | length ~ ')' %}
{{ mlstrat.fieller_steps('lifts', 'lift_base', 1) }}
{%- if has_take_up %},
{{ mlstrat.fieller_steps('compliers', 'complier_base', 3) }}
{%- endif %}
{%- if study.cap is not none %},
{{ mlstrat.cap_report_step(study) }}
{%- endif %}
{%- if has_attrition %},
{{ mlstrat.lee_bound_steps(study) }}
{%- endif %}
{%- if readouts.has_segments %},
{{ mlstrat.segment_test_step() }}
{%- endif %}
{%- if readouts.has_subsets %},
{{ mlstrat.guard_step('subset_guard', [mlstrat.affected_subset_fault(readouts)]) }}
{%- endif %}

select
    {{ mlstrat.metric_name('e.metric', study) }} as metric,
    q.arm,
    {% if readouts.has_subsets %}
    q.among,
    q.segment,
    {% endif %}
    e.effect,
{{ mlstrat.limits('', 'e.effect', 'e.effect - e.critical * e.std_error', 'e.effect + e.critical * e.std_error', options) }}
    e.p_value,
    {% if options.correction is not none %}
    e.p_adjusted,
    {% endif %}
    e.std_error,
    case when e.std_error is not null then e.df end as df,
    e.effect / e.lift_base as lift,
{{ mlstrat.limits('lift_', 'e.effect / e.lift_base', 'lifts.ci_lower', 'lifts.ci_upper', options) }}
    e.control_mean,
    {{ 'treated.members' if readouts.has_subsets else 'arms.people' }} as n,
    {{ 'control.members' if readouts.has_subsets else '(select max(people) from arms where is_control)' }} as n_control,
    e.blocks,
    {{ mlstrat.method_used(study, options) }} as method,
    e.std_error * e.std_error / nullif(e.plain_variance, 0) as variance_ratio,
    {% if study.cap is not none %}
    capped_at,{{ ' denominator_capped_at,' if study.ratios | length > 0 else '' }}
    {% endif %}
    {% if readouts.has_segments %}
    p_versus_rest,
    p_segments_differ,
    {% endif %}
    {% if has_attrition %}
    response.control_mean as control_response_rate,
    response.effect as response_difference,
    response.p_value as response_p_value,
    lee_lower,
    lee_upper,
    {% for name, sign in [['lower', '-'], ['upper', '+']] %}
    {{ mlstrat.stretched('lee_' ~ name ~ ' ' ~ sign ~ ' e.critical * nullif(lee_' ~ name ~ '_error, 0)', 'lee_' ~ name, options) }} as lee_ci_{{ name }},
    {% endfor %}
    {% endif %}
    {% if has_take_up %}
    e.take_up,
    e.effect / e.complier_base as complier_effect,
{{ mlstrat.limits('complier_', 'e.effect / e.complier_base', 'compliers.ci_lower', 'compliers.ci_upper', options) }}
    compliers.std_error as complier_std_error,
    {% endif %}
    {{ mlstrat.analysis_notes(study, options) }} as notes
from {{ metrics if options.correction is none else mlstrat.with_correction(metrics ~ ' as tested', options.correction, 'p_value', 'comparison, metric') }} as e
join questions as q on q.comparison = e.comparison
left join lifts on lifts.comparison = e.comparison and lifts.metric = e.metric
{% if options.estimand == 'population' %}
left join stretches on stretches.comparison = e.comparison and stretches.metric = e.metric
{% endif %}
{% if readouts.has_subsets %}
join part_sums as treated on treated.comparison = e.comparison and treated.treated = 1
join part_sums as control on control.comparison = e.comparison and control.treated = 0
join judged as membership on membership.comparison = e.comparison and membership.metric = {{ mlstrat.membership() }}
{% else %}
join arms on arms.arm = q.arm
{% endif %}
{% if study.cap is not none %}
join cap_report on cap_report.metric = e.metric
{% endif %}
{% if readouts.has_segments %}
left join segment_tests on segment_tests.comparison = e.comparison and segment_tests.metric = e.metric
{% endif %}
{% if has_attrition %}
join judged as response on response.comparison = e.comparison and response.metric = {{ mlstrat.response_of(0) }} + e.metric
left join lee_bounds on lee_bounds.comparison = e.comparison and lee_bounds.metric = e.metric
{% endif %}
{% if has_take_up %}
left join compliers on compliers.comparison = e.comparison and compliers.metric = e.metric
{% endif %}
where {{ mlstrat.passed('guard') }}{{ ' and ' ~ mlstrat.passed('subset_guard') if readouts.has_subsets else '' }}
order by e.metric, {{ 'q.arm_number, ' if readouts.has_subsets else '' }}e.comparison
{%- endmacro %}

{% macro limits(prefix, estimate, lower, upper, options) %}
    {% for name, limit in [['ci_lower', lower], ['ci_upper', upper]] %}
    {{ mlstrat.stretched(limit, estimate, options) }} as {{ prefix ~ name }},
    {% endfor %}
{%- endmacro %}

{% macro method_used(study, options) -%}
{% if study.learned is not none -%}
{{ mlstrat.text(mlstrat.literal(options.method)) }}
{%- else -%}
case
        {% for fit in study.fits %}
        when e.could_adjust and e.metric in ({{ fit.metrics | join(', ') }}) then '{{ 'difference' if fit.columns | length == 0 else 'lin' if options.method == 'lin' else 'cuped' }}'
        {% endfor %}
        else 'difference'
    end
{%- endif %}
{%- endmacro %}

{% macro analysis_notes(study, options) -%}
concat_ws(
        ' ',
        case
            when e.effect is null then 'An arm has no units to compare, or a denominator of zero, so there is no effect.'
            when e.variance is null then 'An arm has a single unit{{ ', or one outweighs its whole denominator' if study.ratios | length > 0 else '' }}, so there is no standard error{{ '' if study.readouts.has_subsets else ': use randomization_test' }}.'
            when e.std_error is null then 'The metric does not vary within the arms, so there is no standard error{{ '' if study.readouts.has_subsets else ': use randomization_test' }}.'
            when e.critical = {{ mlstrat.infinity() }} then 'There are too few units so far to bound the effect.'
        end,
        case
            when e.effect is not null and e.lift_base is null then 'The control mean is zero, so there is no lift.'
            when e.critical < {{ mlstrat.infinity() }} and lifts.ci_upper - lifts.ci_lower = {{ mlstrat.infinity() }} then 'The metric is too noisy beside its mean to bound the lift.'
        end,
        {% if study.missing == 'attrition' %}
        case when {{ mlstrat.differs('response', '0.05') }} then 'The arms differ in their rate of response, so the effect may be biased{{ ': see the interval of the Lee bounds' if study.ratios | length == 0 else '' }}.' end,
        {% endif %}
        {% if study.readouts.exposed is not none %}
        case when q.dimension < 0 and {{ mlstrat.differs('membership', '0.05') }} then 'Exposure may differ by arm (p < 0.05), which would bias this effect.' end,
        {% endif %}
        {% if study.readouts.received is not none %}
        case
            when e.effect is not null and e.complier_base is null then 'The arms took up the treatment equally, so there is no complier effect.'
            when compliers.ci_upper - compliers.ci_lower = {{ mlstrat.infinity() }} then 'The take-up differs too little to bound the complier effect.'
        end,
        {% endif %}
        {% if study.cap is not none %}
        case
            when coalesce(capped_at, denominator_capped_at) is null then 'Not capped, since the cap would not exceed the median.'
            when lowered_share > 0.2 then 'The cap lowers ' || {{ mlstrat.percent('lowered_share') }} || ' of the nonzero values.'
        end,
        {% endif %}
        {% if mlstrat.has_latecomers(study) %}
        case when (select count(*) from (select cluster_id from input group by cluster_id having min(wave) < max(wave)) as joined_later) > 0
            then 'Members of a later wave take the score and covariates of the first in their cluster.' end,
        {% endif %}
        {% if options.method == 'difference' and study.ignores_predictors %}
        'The method difference ignores the score and covariates.',
        {% endif %}
        {% if study.score is not none and options.method != 'lin' %}
        case when e.units < {{ mlstrat.fewest_for_score() }} then 'With fewer than {{ mlstrat.fewest_for_score() }} units the score is not used.' end,
        {% endif %}
        {% if study.learned is not none %}
        case e.metric{% for name in study.metrics %} when {{ loop.index }} then nullif({{ mlstrat.literal(study.learned.notes.get(name, '')) }}, ''){% endfor %} end,
        {% endif %}
        {% if study.sources | length > 0 %}
        case when e.could_adjust then e.note when e.effect is not null then 'Too few units to adjust.' end
        {% else %}
        e.note
        {% endif %}
    )
{%- endmacro %}
