{# Fails for each arm that is missing from a block or, given `block_size`, short of its share.
   Leftovers only ever add to a block. #}
{% test complete_blocks(model, arms=['control', 'treatment'], weights=none, block_size=none, arm='arm', block='block', cluster=none) %}
{% set design = mlstrat.tested_design(arms, weights, block_size) %}
with {{ mlstrat.arm_count_steps(model, design, arm, mlstrat.column_name('block', block), cluster) }},
needed as (
    select block, arm, {{ '1' if design.block_size is none else 'weight * ' ~ design.block_size // design.cycle }} as least_units
    from (select distinct block from counted) as blocks
    cross join planned
)
select needed.block, needed.arm, coalesce(counted.units, 0) as units, needed.least_units
from needed
left join counted on counted.block = needed.block and counted.arm = needed.arm
where coalesce(counted.units, 0) < needed.least_units
{% endtest %}
