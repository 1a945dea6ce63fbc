#!/usr/bin/env bash
# DM: each order's milestones, a snapshot of each day's trade, and GMV by category net of refunds.
#
# runs: minutely
# reads: dwd_order_facts
# writes: dm_orders dm_gmv dm_trade_daily
set -euo pipefail
. "$(dirname "$0")/config.sh"

refresh=(
    view-refresh "$(dirname "$0")/dm-trade.sql" --job dm-trade
    --define dwd_order_facts="$(facts dwd_order_facts)"
    --define dm_orders="$(mart dm_orders)"
    --define dm_gmv="$(mart dm_gmv)"
    --define dm_trade_daily="$(mart dm_trade_daily)"
)

# A job that has no such mark may have the state of a query that got net_to_date by a self-join. It starts again, once,
# which loses nothing, since its input keeps every fact.
mark=$RTDW_HOME/steps/dm-trade.over
if [[ ! -e $mark && " $* " != *' --explain '* ]]; then
    if [[ -d $RTDW_HOME/jobs/dm-trade ]]; then
        "${refresh[@]}" --full
    fi
    mkdir -p "$RTDW_HOME/steps"
    touch "$mark"
fi
exec "${refresh[@]}" "$@"
