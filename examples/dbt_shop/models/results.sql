{{ config(materialized='view') }}

{# Seeds cannot respond to a treatment, so this gives it an effect of 6 for the analysis to find. #}
select user_id, arm, block, score, spend_pre, spend + case when arm = 'treatment' then 6 else 0 end as spend
from {{ ref('outcomes') }}
