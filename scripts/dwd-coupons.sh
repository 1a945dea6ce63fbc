#!/usr/bin/env bash
# DWD: each coupon as it is now.
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec table-sync "$(stream ods_coupons)" --job dwd-coupons --to "$(facts dwd_coupons)" "$@"
