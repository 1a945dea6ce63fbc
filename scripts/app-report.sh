#!/usr/bin/env bash
# APP: one page for a browser, and the daily marts for a spreadsheet.
#
# runs: hourly
# reads: dm_* checks
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone
mkdir -p "$RTDW_APP"

# The page comes first: it shows what has failed.
warehouse-admin report --html "$RTDW_APP/report.html"
for name in gmv trade_daily campaigns; do
    table-query "$(mart "dm_$name")" --order-by stat_date --output-format excel --to "$RTDW_APP/$name.csv"
done
