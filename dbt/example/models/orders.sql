{{ config(
    materialized='cdc',
    unique_key='id',
    version='lsn',
    event_id='change_id',
    op='op',
    cursor='loaded_at',
    history=true
) }}

select change_id, lsn, op, loaded_at, id, status, amount
from {{ ref('order_changes') }}
{% if cdc_apply.is_incremental() %}
where loaded_at >= {{ cdc_apply.cursor() }} - interval '1 hour'
{% endif %}
