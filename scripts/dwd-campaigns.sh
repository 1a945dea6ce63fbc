#!/usr/bin/env bash
# DWD: each visitor's first visit of a day through each campaign. First is by the order of the log.
#
# runs: minutely
# reads: dwd_traffic
# writes: dwd_campaign_visitors
set -euo pipefail
. "$(dirname "$0")/config.sh"
alone

uv-dedupe "$(stream dwd_traffic)" --user campaign --by stat_date,uid --emit first-seen \
    --job dwd-campaign-visits --to "$(stream dwd_campaign_visits)"

table-sync "$(stream dwd_campaign_visits)" --key stat_date,campaign,uid --merge first-row \
    --job dwd-campaign-visitors --to "$(facts dwd_campaign_visitors)"
