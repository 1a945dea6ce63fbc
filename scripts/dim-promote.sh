#!/usr/bin/env bash
# DIM: shows a server's other clients the versions that have come into force. The joins here do not need it.
#
# runs: hourly
# reads: dim_items
set -euo pipefail
. "$(dirname "$0")/config.sh"

[ "$RTDW_MODE" = servers ] || exit 0
exec table-sync /dev/null --to "$(dimension dim_items)"
