{# What makes a table of results unfit to analyse, in the order in which it is reported. #}
{% macro experiment_faults(study) %}
    {% set faults = [mlstrat.no_rows_fault()] + mlstrat.input_faults(study.unit, mlstrat.experiment_rules(study)) %}
    {% if study.cluster is none %}
        {% do faults.append(mlstrat.ignored_cluster_fault()) %}
    {% else %}
        {% do faults.append(mlstrat.split_cluster_fault(study.cluster, ['arm', 'block'], 'arm or block')) %}
    {% endif %}
    {% do faults.append(mlstrat.arms_fault(study)) %}
    {% if study.block is not none %}
        {% set with_control = '(select count(*) from block_arms where n0 > 0 and arm_number = (select min(arm_number) from arm_pairs))' %}
        {% do faults.append(mlstrat.broken_block_fault(study.block, 'block_arms where n1 = 0 or n0 = 0', with_control ~ ' + count(distinct case when n0 = 0 then block end)')) %}
    {% endif %}
    {# A stored experiment takes its covariates from the cohort. #}
    {% if study.missing != 'error' and (study.covariates + study.readouts.by) | length > 0 and study.arm != mlstrat.stored_arm() %}
        {% do faults.append(mlstrat.joined_covariate_fault(study)) %}
    {% endif %}
    {{ return(faults) }}
{% endmacro %}

{% macro design_rules(arm, block, cluster) %}
    {% set rules = [mlstrat.rule('arm is null', arm ~ ' is NULL', 'Start from the assignments, and left join the outcomes to them.')] %}
    {% if block is not none %}
        {% do rules.append(mlstrat.rule('block is null', block ~ ' is NULL', 'Give every unit the block in which it was randomized.')) %}
    {% endif %}
    {% if cluster is not none %}
        {% do rules.extend(mlstrat.id_rules('cluster_id', cluster)) %}
    {% endif %}
    {{ return(rules) }}
{% endmacro %}

{% macro experiment_rules(study) %}
    {% set rules = mlstrat.design_rules(study.arm, study.block, study.cluster) %}
    {% for input in study.inputs %}
        {% do rules.extend(mlstrat.number_rules(input.column, input.name)) %}
        {% if study.missing == 'error' %}
            {% do rules.append(mlstrat.rule(input.column ~ ' is null', input.name ~ ' is NULL', "If NULL means that nothing happened, set missing to 'zero'. If it means not observed, set it to 'attrition'.")) %}
        {% endif %}
    {% endfor %}
    {% for name in study.covariates %}
        {% do rules.extend(mlstrat.number_rules('x' ~ loop.index, name)) %}
    {% endfor %}
    {% if study.score is not none %}
        {% do rules.extend(mlstrat.score_rules('x0', study.score)) %}
    {% endif %}
    {% if study.readouts.quantiles > 0 %}
        {% do rules.extend(mlstrat.score_rules('ranked_on', study.readouts.ranked_on)) %}
    {% endif %}
    {% for column, name in [['exposed', study.readouts.exposed], ['received', study.readouts.received]] %}
        {% if name is not none %}
            {% do rules.append(mlstrat.rule(
                column ~ ' is not null and not (' ~ mlstrat.is_numeric(column) ~ ' and ' ~ mlstrat.number(column) ~ ' in (0, 1))',
                name ~ ' is not true, false, 1 or 0', 'Make it a boolean. NULL counts as false.'
            )) %}
        {% endif %}
    {% endfor %}
    {{ return(rules) }}
{% endmacro %}

{% macro ignored_cluster_fault() %}
    select 'The table has a column named cluster, but the cluster argument is not set, and ignoring clusters gives false positives. Set cluster to that column, or drop it if single units were randomized.' as message
    from ({{ mlstrat.column_names('source') }}) as names
    where lower(name) = 'cluster'
{%- endmacro %}

{% macro arms_fault(study) %}
    {% set name = mlstrat.arm_name(study.arm) %}
    select
        case
            when count(*) > {{ mlstrat.most_arms() }} then {{ mlstrat.literal(name ~ ' has ') }} || {{ mlstrat.with_commas('count(*)') }} || ' labels, and the limit is {{ mlstrat.most_arms() }} arms. Set arm to the column that holds the arms.'
            when not bool_or(is_control) then {{ mlstrat.literal('No row has the control, ' ~ study.control ~ ', in ' ~ name ~ '. Set control to one of its labels, such as ') }} || min(arm) || ' or ' || max(arm) || '.'
            else {{ mlstrat.literal(name ~ ' holds only the control, ' ~ study.control ~ '. Include the rows of the other arms.') }}
        end as message
    from arms
    having count(*) not between 2 and {{ mlstrat.most_arms() }} or not bool_or(is_control)
{%- endmacro %}

{# `broken` can follow FROM, and has each `block` that lacks an arm. `blocks` counts them all. #}
{% macro broken_block_fault(name, broken, blocks) %}
    select
        'An arm is missing from ' || {{ mlstrat.with_commas('count(distinct block)') }} || ' of ' || {{ mlstrat.with_commas(blocks) }}
            || {{ mlstrat.literal(' blocks (for example ' ~ name ~ ' ') }} || min({{ mlstrat.text('block') }})
            || '). Rows were probably lost: keep every assigned unit, and left join the outcomes to them.' as message
    from {{ broken }}
    having count(*) > 0
{%- endmacro %}

{# Such a covariate or segment came through the outcomes' join, so its NULLs carry the effect. A few
   rows may share their NULLs by chance. #}
{% macro joined_covariate_fault(study) %}
    {% set pairs = [] %}
    {% for fit in study.fits %}
        {% for metric in fit.metrics %}
            {% set columns = [] %}
            {% for name in fit.names %}{% do columns.append(fit.sources[loop.index0]) %}{% endfor %}
            {% do columns.extend(mlstrat.numbered('segment_', study.readouts.by)) %}
            {% for name in fit.names + study.readouts.by %}
                {% do pairs.append([
                    mlstrat.literal(name ~ ' is NULL wherever ' ~ study.metrics[metric - 1] ~ ' is'),
                    'count(case when y' ~ metric ~ ' is null then ' ~ columns[loop.index0] ~ ' end)',
                    'count(*) - count(y' ~ metric ~ ')',
                    mlstrat.double('count(case when ' ~ columns[loop.index0] ~ ' is null then y' ~ metric ~ ' end)') ~ ' / greatest(count(y' ~ metric ~ '), 1)'
                ]) %}
            {% endfor %}
        {% endfor %}
    {% endfor %}
    select problem || ', so it seems to have been joined in with the outcomes, and would bias the effect. Take it from the cohort; if it is from there, fill in its NULLs.' as message
    from (
        select
{{ mlstrat.stack(['problem', 'known', 'missing_outcomes', 'null_elsewhere'], pairs) }}
        from input
    ) as pairs
    where missing_outcomes > 0 and known = 0 and missing_outcomes * ln(greatest(null_elsewhere, 1e-300)) < ln(0.01)
{%- endmacro %}
