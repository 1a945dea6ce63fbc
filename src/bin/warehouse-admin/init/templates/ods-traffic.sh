#!/usr/bin/env bash
# ODS: the access log, one record for each request.
#
# runs: minutely hourly
# writes: stream:ods_traffic
set -euo pipefail
. "$(dirname "$0")/config.sh"

# A writer drops records at this age even if they are unread. Until then, expire.sh spares those.
exec log-parse "$RTDW_ACCESS_LOG" "${RTDW_LOG_FORMAT[@]}" --job ods-traffic --to 'stream:ods_traffic?keep=90d' "$@"
