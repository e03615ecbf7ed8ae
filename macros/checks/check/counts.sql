{# The arm that is furthest short of its share, or one that is empty or was not planned. #}
{% macro check_sample_ratio_finding(checked, plan) %}
{% set detail %}
concat_ws(
            ' ',
            case
                when expected = 0 and units > 0 then s.arm || ' is not among the planned arms, but has ' || {{ mlstrat.with_commas('units') }}
                else s.arm || ' has ' || {{ mlstrat.with_commas('units') }}
            end || ' of ' || {{ mlstrat.with_commas('all_units') }} || ' {{ 'units' if checked.cluster is none else 'clusters' }}'
                || case when share > 0 then ', for a planned share of ' || {{ mlstrat.with_decimals('100 * share', 1) }} || '%' else '' end || '.',
            case when units = 0 or share = 0 or verdict <> 'pass' then 'Look for a filter or join that lost or added rows.' end,
            {% if not plan.has_weights %}
            case
                when has_shares then case when units = 0 or verdict <> 'pass' then 'The shares are those in the column probability.' end
                when units = 0 and not has_control then 'If the control has another label, set control to it.'
                when verdict <> 'pass' then 'If the shares were not equal, give arms and weights.'
            end,
            {% endif %}
            {{ mlstrat.text('null') }}
        )
{%- endset %}
    select
{{ mlstrat.check_finding('sample_ratio', "case when units = 0 or share = 0 then 'fail' else verdict end", 'p_value', detail, '0', 'null', 's.arm', mlstrat.double('units') ~ ' / nullif(all_units, 0) - share', 'null') }}
    from (
        select * from shares
        order by case when units = 0 then 0 when share = 0 then 1 else 2 end, (units - expected) / sqrt(nullif(expected, 0)), arm
        limit 1
    ) as s
    cross join (select p_value, verdict from verdicts where family = 'sample_ratio') as v
    cross join recorded
{%- endmacro %}

{# Blocks hold the shares almost exactly, so they show a loss that Pearson's test would miss. This
   gives the arm whose shortfalls over the blocks lean most one way. A block's variance is its own
   squared shortfall, and at least that of rounding its share to whole units. #}
{% macro check_short_blocks() %}
        select arm, statistic, case when arm_count = 2 then 1 else arm_count end as tests
        from (
            select
                arm,
                sum(excess) as excess,
                coalesce(power(sum(excess), 2) / nullif(sum(greatest(excess * excess, fraction * (1 - fraction))), 0), 0) as statistic,
                count(*) over () as arm_count
            from (
                select s.arm, coalesce(c.units, 0) - s.due as excess, s.due - floor(s.due) as fraction
                from (
                    select b.block, s.arm, b.units * coalesce(own.share, s.share) as due
                    from block_sizes as b
                    cross join (select arm, share from shares where {{ mlstrat.passed('guard') }}) as s
                    left join block_shares as own on own.block = b.block and own.arm = s.arm
                ) as s
                left join counted as c on c.block = s.block and c.arm = s.arm
            ) as cells
            group by arm
        ) as leanings
        order by case when arm_count = 2 then excess else -statistic end, arm
        limit 1
{%- endmacro %}

{% macro check_block_finding(checked) %}
{% set detail %}
case
            when message is not null then message
            when verdict <> 'pass' then 'Across the blocks, ' || arm || ' is off its planned share in one direction more often than chance allows. Look for a filter or join that lost or added rows.'
            else 'Every block holds every arm.'
        end
{%- endset %}
    select
{{ mlstrat.check_finding('broken_blocks', "case when message is null then coalesce(verdict, 'pass') else 'fail' end", 'p_value', detail, '0', 'null', "case when verdict <> 'pass' then arm end", 'null', 'null') }}
    from (select min(message) as message from ({{ mlstrat.broken_block_fault('block' if checked.is_stored else checked.block, 'block_sizes where arms < (select count(*) from arms)', '(select count(*) from block_sizes)') }}) as fault) as first_fault
    left join verdicts on family = 'broken_blocks'
{%- endmacro %}
