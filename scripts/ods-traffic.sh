#!/usr/bin/env bash
# ODS: the access log, one record for each request. Its pages name uid, item_id, channel and campaign in the URL.
#
# runs: minutely hourly
# writes: ods_traffic
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec log-parse "$RTDW_ACCESS_LOG" "${RTDW_LOG_FORMAT[@]}" --params \
    --select nginx_ts,stat_date,remote_addr,path,status,uid,item_id,channel,campaign \
    --job ods-traffic --to "$(stream ods_traffic uid)" "$@"
