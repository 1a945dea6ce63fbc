#!/usr/bin/env bash
# APP: one page for a browser, with what is wrong, the jobs, and a chart of each mart.
#
# runs: hourly
# reads: table:* checks
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone

mkdir -p "$RTDW_HOME/app"
exec warehouse-admin report --html "$RTDW_HOME/app/report.html" "$@"
