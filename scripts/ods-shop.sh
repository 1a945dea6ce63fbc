#!/usr/bin/env bash
# ODS: every change to the shop's users, orders and coupons, from its binlog.
#
# runs: minutely
# writes: ods_users ods_orders ods_coupons
set -euo pipefail
. "$(dirname "$0")/config.sh"

exec binlog-to-kafka "$RTDW_SHOP" --tables shop.users,shop.orders,shop.coupons \
    --job ods-shop --to "$(stream 'ods_{table}')" "$@"
