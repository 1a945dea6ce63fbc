#!/usr/bin/env bash
# Compares the archive with the offline data, for each whole hour since the last comparison.
#
# Usage: reconcile.sh [FROM UNTIL]    compares that window instead
#
# runs: hourly
# reads: archive
# writes: checks
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone

hour=$(date -d "$(date '+%F %H:00 %z')" +%s)
from=${1:-$(recall reconcile.until)}
: "${from:=$((hour - 3600))}"
[ $# != 0 ] || ((from < hour)) || exit 0
# An archive that is still catching up would differ. The next run then takes these hours too.
feeders=(ods-traffic archive)
[ ! -e "$(dirname "$0")/dwd-traffic.sh" ] || feeders+=(dwd-traffic)
[ $# != 0 ] || warehouse-admin status "${feeders[@]}" --max-age 5m &>/dev/null || exit 75

offline=$RTDW_OFFLINE
if [ -z "$offline" ]; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    offline=$scratch/log.jsonl
    # Lines that do not match were reported when they came, so the parser is heard only if it fails.
    log-parse "$RTDW_ACCESS_LOG" "${RTDW_LOG_FORMAT[@]}" 2>"$scratch/said" |
        stream-copy --from "$from" --until "${2:-$hour}" --to "$offline" || { cat "$scratch/said" >&2 && exit 2; }
fi

code=0
report=$(realtime-vs-offline-check --realtime "$RTDW_ARCHIVE/traffic" --offline "$offline" \
    --from "$from" --until "${2:-$hour}" --allow-empty --record traffic) || code=$?
if [ $# != 0 ] || ((code == 1)); then echo "$report"; fi
# A difference is reported once. After trouble, the same hours are tried again.
if [ $# = 0 ] && ((code < 2)); then remember reconcile.until "$hour"; fi
exit "$code"
