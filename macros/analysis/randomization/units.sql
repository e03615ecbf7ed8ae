{# From the user's table to `test_units` and `tests`.

   Each metric has two columns: y<m>, the outcome, and z<m>, what a constant effect of one adds to
   it. Both are adjusted alike and without the arm labels, so y - effect * z is the adjusted
   outcome under any constant effect, and no draw needs a new fit. #}
{% macro test_unit_steps(data, study) %}
{% set outcomes = mlstrat.test_outcomes(study) %}
{% set adjusts = study.covariates | length > 0 %}
{% set totals = mlstrat.unit_totals(study, true) %}
{{ mlstrat.experiment_steps(data, study, totals.summed) }},
{% if study.is_linearised %}
{{ mlstrat.guard_step('size_guard', [mlstrat.empty_arm_fault(study, totals)]) }},
unweighted {{ mlstrat.as_inlined() }} (
    select *, {{ mlstrat.double('1') }} as weight from compared where {{ mlstrat.passed('size_guard') }}
),
{{ mlstrat.linearise_steps(study, totals, 'unweighted', ['comparison']) }},
{% endif %}
{{ mlstrat.score_steps('linearised' if study.is_linearised else 'compared', study, ['y', 'z'], 'comparison', 'true') }},
{% if adjusts %}
{{ mlstrat.unlabelled_fit_steps(study) }},
{% endif %}
{# Counting stops at ten factors: by then a block with more is past the limit for enumeration. #}
test_blocks {{ mlstrat.as_materialized() }} (
    select
        *,
        round(1{% for i in range(10) %} * case when least(n1, n0) > {{ i }} then (n1 + n0 - {{ i }}) / {{ i + 1 }} else 1 end{% endfor %}) as splits
    from block_counts
),
{# Less the block's first value, an outcome that is constant in a block is exactly zero. #}
test_units {{ mlstrat.as_materialized() }} (
    select
        {% for outcome in outcomes %}
        r_{{ outcome }} - first_value(r_{{ outcome }}) over in_block as {{ outcome }},
        {% endfor %}
        u.comparison, u.block, treated, share,
        first_value(id) over in_block as first_id,
        row_number() over in_block as place_in_block
    from {{ 'residuals' if adjusts else 'scored' }} as u
    left join test_blocks as b on b.comparison = u.comparison and b.block = u.block
    window in_block as (partition by u.comparison, u.block order by id rows unbounded preceding)
),
{% set rows = [] %}
{% for fit in study.fits %}
    {% set note = mlstrat.left_out_note(fit, loop.index, 'the experiment' if study.block is none else 'blocks') %}
    {% for metric in fit.metrics %}
        {% do rows.append([metric | string, mlstrat.literal(study.metrics[metric - 1]), note]) %}
    {% endfor %}
{% endfor %}
tests {{ mlstrat.as_materialized() }} (
    select
        c.comparison, arms.arm, is_exact, can_studentize,
{{ mlstrat.stack(['metric', 'metric_name', 'note'], rows) }}
    from (
        select
            comparison,
            sum(ln(splits)) < ln(200000.5) as is_exact,
            count(*) > 1 or min(least(n1, n0)) > 1 as can_studentize
        from test_blocks
        group by comparison
    ) as c
    join arms on arms.comparison = c.comparison
    {% if adjusts %}
    join slopes on slopes.comparison = c.comparison
    {% endif %}
)
{%- endmacro %}

{% macro test_outcomes(study) %}
    {{ return(study.outcomes + mlstrat.numbered('z', study.metrics)) }}
{% endmacro %}

{% macro empty_arm_fault(study, totals) %}
    {% set rows = [] %}
    {% for outcome in totals.outcomes %}{% do rows.append([mlstrat.literal(study.metrics[loop.index0]), mlstrat.double('sum(' ~ outcome.per ~ ')')]) %}{% endfor %}
    select name || ' has no observed unit, or a denominator of zero, in one arm, so there is nothing to compare. Leave it out.' as message
    from (
        select
{{ mlstrat.stack(['name', 'size'], rows) }}
        from compared
        group by comparison, treated
    ) as sizes
    where size = 0
{%- endmacro %}

{# From `scored` to `residuals`: regress on the covariates, all centred within blocks. #}
{% macro unlabelled_fit_steps(study) %}
deviations {{ mlstrat.as_materialized() }} (
    select
        {% for column in study.predictors %}
        {{ column }},
        ({{ column }} - avg({{ column }}) over whole_block){{ ' * case when blocks = 1 then 1 else 0 end' if column in study.scores else '' }} as d_{{ column }},
        {% endfor %}
        {% for outcome in mlstrat.test_outcomes(study) %}
        r_{{ outcome }} - avg(r_{{ outcome }}) over whole_block as d_{{ outcome }},
        {% endfor %}
        1 as weight, 0 as contrast, comparison, block, treated, id
    from scored
    cross join totals
    window whole_block as (partition by comparison, block)
),
{{ mlstrat.regression_steps(study, ['y', 'z'], false) }},
residuals as (
    select
        {% for fit in study.fits %}
        {% for outcome in mlstrat.fit_outcomes(fit, ['y', 'z']) %}
        d_{{ outcome }} - {{ mlstrat.fitted(fit, outcome, 'd_', 'slope') }} as r_{{ outcome }},
        {% endfor %}
        {% endfor %}
        deviations.comparison, block, treated, id
    from deviations
    {{ mlstrat.look_up('slopes', 'slopes') }} on slopes.comparison = deviations.comparison
)
{%- endmacro %}
