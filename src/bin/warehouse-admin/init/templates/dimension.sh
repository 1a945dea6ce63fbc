#!/usr/bin/env bash
# DIM: the rows in which a snapshot differs from the last one.
#
# runs: nightly
# writes: table:dim_@NAME@
set -euo pipefail
. "$(dirname "$0")/config.sh"

snapshot=@SNAPSHOT@
exec dim-sync-diff "$snapshot" --key @KEY@ --job 'dim-@NAME@' --to 'table:dim_@NAME@' "$@"
