#!/usr/bin/env bash
# DM: each day's page views (pv) and unique visitors (uv). Another --by, such as stat_date,path, adds a breakdown.
#
# runs: minutely
# reads: stream:ods_traffic
# writes: table:dm_traffic
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec uv-dedupe stream:ods_traffic --user "$RTDW_VISITOR" --by stat_date --job dm-traffic --to table:dm_traffic "$@"
