#!/usr/bin/env bash
# DM: PV and UV of the last hour, every ten minutes. A request that comes over ten minutes late may miss a window.
#
# runs: minutely
# reads: dwd_traffic
# writes: dm_last_hour
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec view-refresh "$(dirname "$0")/dm-window.sql" --job dm-window \
    --define dwd_traffic="$(stream dwd_traffic)" \
    --define dm_last_hour="$(mart dm_last_hour)" "$@"
