#!/usr/bin/env bash
# DWD: each coupon as it is now.
#
# runs: minutely
# reads: ods_coupons
# writes: dwd_coupons
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec table-sync "$(stream ods_coupons)" --job dwd-coupons --to "$(facts dwd_coupons)" "$@"
