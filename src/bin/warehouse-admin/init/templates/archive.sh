#!/usr/bin/env bash
# Files the requests by the hour in which they happened.
#
# runs: hourly
# reads: stream:ods_traffic
# writes: archive
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec stream-copy stream:ods_traffic --partition-by nginx_ts --job archive --to "$RTDW_ARCHIVE/traffic" "$@"
