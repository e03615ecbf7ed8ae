{# Fails for every arm when Pearson's test rejects the planned shares, and for any arm that has no
   units or was not planned. #}
{% test sample_ratio(model, arms=['control', 'treatment'], weights=none, alpha=0.001, arm='arm', cluster=none) %}
with {{ mlstrat.arm_count_steps(model, mlstrat.tested_design(arms, weights, none), arm, none, cluster) }},
{{ mlstrat.sample_ratio_steps() }},
{{ mlstrat.chi_square_step('tail', 'pearson', []) }}
select arm, units, expected, p_value
from shares
cross join tail
where units = 0 or expected = 0 or p_value < {{ mlstrat.level(alpha) }}
{% endtest %}
