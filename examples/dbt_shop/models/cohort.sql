{# Everyone who has signed up so far, with the pretest's covariates as they stand today. #}
{% set users %}
    (select user_id, plan, date '{{ var("today") }}' as enrolled_on from {{ ref('users') }} where signed_up < date '{{ var("today") }}')
{% endset %}

{{ mlstrat.unit_table(users, ref('orders'), unit='user_id', time='ordered_on', values=['spend'], as_of='enrolled_on', lookback=90) }}
