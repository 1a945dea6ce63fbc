#!/usr/bin/env bash
# DWD: the transaction facts, one for each step of each order, with its category and region as of its creation.
#
# runs: minutely
# reads: ods_orders ods_users dim_items
# writes: dim_users dwd_order_facts
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone
require_items

dim-join "$(stream ods_orders)" --dim "$(dimension dim_items)" --on item_id --select category --as-of created_at \
    --job dwd-order-items --to "$(stream dwd_order_items)"

# The users are brought up to date between the two joins, so no order meets a dimension that is older than itself.
"$(dirname "$0")/dim-users.sh"

dim-join "$(stream dwd_order_items)" --dim "$(dimension dim_users)" --on uid --select region --as-of created_at \
    --job dwd-order-users --to "$(stream dwd_orders)"

table-sync "$(stream dwd_orders)" --key order_id,status --merge first-row \
    --job dwd-order-facts --to "$(facts dwd_order_facts)"
