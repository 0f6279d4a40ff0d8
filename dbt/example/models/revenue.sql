select status, sum(amount) as amount
from {{ ref('orders') }}
group by status
