{# Each user's first 28 days in the experiment. A live one would use as_of='assigned_at'. #}
{{ mlstrat.unit_table(ref('assignments'), ref('orders'), unit='user_id', time='ordered_on', values=['spend'], as_of='enrolled_on', horizon=28, through=var('loaded_through')) }}
