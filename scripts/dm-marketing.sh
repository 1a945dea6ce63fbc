#!/usr/bin/env bash
# DM: how each campaign's coupons were used, and how many of its visitors went on to pay that day.
#
# runs: minutely
# reads: dwd_order_facts dwd_coupons dwd_campaign_visitors
# writes: dm_coupons dm_campaigns
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec view-refresh "$(dirname "$0")/dm-marketing.sql" --job dm-marketing \
    --define dwd_order_facts="$(facts dwd_order_facts)" \
    --define dwd_coupons="$(facts dwd_coupons)" \
    --define dwd_campaign_visitors="$(facts dwd_campaign_visitors)" \
    --define dm_coupons="$(mart dm_coupons)" \
    --define dm_campaigns="$(mart dm_campaigns)" "$@"
