#!/usr/bin/env bash
# DWD: each request with the category that its item had then.
#
# runs: minutely hourly
# reads: ods_traffic dim_items
# writes: dwd_traffic
set -euo pipefail
. "$(dirname "$0")/config.sh"
require_items

exec dim-join "$(stream ods_traffic)" --dim "$(dimension dim_items)" --on item_id --select category --as-of nginx_ts \
    --job dwd-traffic --to "$(stream dwd_traffic uid)" "$@"
