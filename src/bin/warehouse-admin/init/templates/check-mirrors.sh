#!/usr/bin/env bash
# Compares mirrors with their tables in MySQL. It reads each table whole, so take out the line of one that is too large.
# Merged shards are not compared, since no one table has their rows.
#
# runs: hourly
# reads: table:ods_*
# writes: checks
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone

code=0

# check MIRROR DB/TABLE. The second look comes after cron's next turn, so a change on its way is no difference.
check() {
    local report
    report=$(realtime-vs-offline-check --realtime "table:$1" --offline "$(on "$RTDW_MYSQL" "$2")" \
        --recheck 90s --allow-empty --record "$1") && return
    code=$?
    echo "$report"
}

@CHECKS@
exit "$code"
