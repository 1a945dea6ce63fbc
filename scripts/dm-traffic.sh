#!/usr/bin/env bash
# DM: exact PV and UV by day, and by day and page, channel or category.
#
# runs: minutely
# reads: dwd_traffic
# writes: dm_traffic
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec uv-dedupe "$(stream dwd_traffic)" --user uid \
    --by stat_date --by stat_date,path --by stat_date,channel --by stat_date,category \
    --job dm-traffic --to "$(mart dm_traffic)" "$@"
