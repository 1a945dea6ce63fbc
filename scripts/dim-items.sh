#!/usr/bin/env bash
# DIM, T-1: what changed in the newest whole snapshot of the items, in force from the midnight behind it.
#
# Usage: dim-items.sh [DAY]    DAY loads that day's snapshot, for a history that is loaded before its facts
#
# runs: hourly nightly
# writes: dim_items
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone

loaded=$(recall dim-items.day)
day=${1:-}
if [ -z "$day" ]; then
    for mark in "$RTDW_ITEMS"/dt=????-??-??/_SUCCESS; do
        [ ! -e "$mark" ] || day=${mark: -19:10}
    done
fi
if [[ -z $day || ! $day > $loaded ]]; then
    [[ -z $loaded || $loaded < $(date -d '2 days ago' +%F) ]] || exit 0
    echo "dim-items.sh: $RTDW_ITEMS has no dt=DAY folder with _SUCCESS${loaded:+ since $loaded}" >&2
    exit 1
fi

effective=$(date -d "$day + 1 day" +%s)
if [ -z "$loaded" ]; then
    effective=0 # The first snapshot also stands for the time before it.
elif [ $# = 0 ] && ((effective < $(date +%s))); then
    effective=$(date +%s) # Facts were joined since that midnight, and a replay must join them alike.
fi

dim-sync-diff "$RTDW_ITEMS/dt=$day" --key item_id --require-success --effective-from "$(date -d "@$effective" -Is)" \
    --job dim-items --to "$(dimension dim_items)"
remember dim-items.day "$day"
