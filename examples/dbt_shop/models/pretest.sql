{# A rehearsal on the past: what was known of each user on one day, and what they spent next. #}
{% set users %}
    (select user_id, plan from {{ ref('users') }} where signed_up < date '2026-01-01')
{% endset %}

{{ mlstrat.unit_table(users, ref('orders'), unit='user_id', time='ordered_on', values=['spend'], as_of='2026-01-01', lookback=90, horizon=28, through=var('today')) }}
