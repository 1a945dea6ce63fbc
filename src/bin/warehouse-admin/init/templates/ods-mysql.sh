#!/usr/bin/env bash
# ODS: the rows of each table and then every change to them, from the binlog, into a stream of its own.
#
# runs: minutely hourly
# writes: stream:cdc_*
set -euo pipefail
. "$(dirname "$0")/config.sh"

# A writer drops records at this age even if they are unread. Until then, expire.sh spares those.
exec binlog-to-kafka "$RTDW_MYSQL" --tables "$RTDW_TABLES" "${RTDW_ROUTES[@]/#/--route=}" \
    --job ods-mysql --to 'stream:cdc_@NAME@?keep=90d' "$@"
