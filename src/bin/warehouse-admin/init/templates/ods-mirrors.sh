#!/usr/bin/env bash
# ODS: a copy table:ods_NAME of each captured table, also of one that is created later.
# A table without a primary key has a step ods_NAME.sql instead, which lists its columns.
#
# runs: minutely hourly
# reads: stream:cdc_*
# writes: table:ods_*
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone

code=0
for stream in "$RTDW_HOME"/streams/cdc_*/; do
    name=$(basename "$stream")
    name=${name#cdc_}
    if [[ -d $stream && ! -e $(dirname "$0")/ods_$name.sql ]]; then
        table-sync "stream:cdc_$name" --job "ods_$name" --to "table:ods_$name" "$@" || code=$?
    fi
done
exit "$code"
