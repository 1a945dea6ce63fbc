#!/usr/bin/env bash
# Drops what is past its time. What a job has not read stays, with a warning.
#
# runs: daily
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone

exec warehouse-admin expire --streams "$RTDW_KEEP_STREAMS" --archives "$RTDW_KEEP_ARCHIVES" \
    --versions "$RTDW_KEEP_VERSIONS" --uv-days "$RTDW_KEEP_VISITORS" "$@" >/dev/null
