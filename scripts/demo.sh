#!/usr/bin/env bash
# Tours the warehouse: traffic, trade and marketing through ODS -> DWD -> DM -> APP, then a check and a replay.
#
# Usage: scripts/demo.sh               with no server, on generated traffic and a binlog file
#        scripts/demo.sh --servers     on a real nginx, MySQL, Kafka and Redis, which it starts on loopback
#        scripts/demo.sh ACCESS_LOG    only the traffic of your own log, in the combined format
#
# Everything is kept in $RTDW_HOME, or else in a scratch folder that is removed at the end.
# In a checkout the binaries are built first, unless $RTDW_BIN names a folder that has them.
set -euo pipefail

ROOT=$(cd "$(dirname "$0")/.." && pwd)
if [ $# -gt 1 ] || [[ $# = 1 && $1 != --servers && ! -f $1 ]]; then
    echo "demo.sh: '$*' is not one file; usage: scripts/demo.sh [--servers | ACCESS_LOG]" >&2
    exit 2
fi

step() { printf '\n== %s\n' "$*"; }

# Prints a command as it could be pasted into a shell, then runs it.
run() {
    local word shown='$'
    for word in "$@"; do
        word=${word#"$ROOT"/}
        [[ $word =~ ^[[:alnum:]_./:=,+%-]+$ ]] || word=$(printf '%q' "$word")
        shown+=" $word"
    done
    printf '%s\n' "$shown"
    "$@"
}

# shellcheck source-path=SCRIPTDIR/demo
{
    source "$ROOT/scripts/demo/own-log.sh"
    source "$ROOT/scripts/demo/shop.sh"
    source "$ROOT/scripts/demo/servers.sh"
}

# An installed copy is in PREFIX/share/rtdw, and has no sources.
[ -e "$ROOT/Cargo.toml" ] || : "${RTDW_BIN:=$ROOT/../../bin}"
if [ -z "${RTDW_BIN:-}" ]; then
    step "Build (the first time takes about ten minutes)"
    run cargo build --release --locked --manifest-path "$ROOT/Cargo.toml"
fi
PATH=${RTDW_BIN:-${CARGO_TARGET_DIR:-$ROOT/target}/release}:$PATH

SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
RTDW_HOME=$(realpath -m "${RTDW_HOME:-$SCRATCH/warehouse}")
export RTDW_HOME

case ${1:-} in
'') tour_embedded ;;
--servers) tour_servers ;;
*) tour_log "$1" ;;
esac
[[ $RTDW_HOME != "$SCRATCH"/* ]] || step "Done. To keep the warehouse and its report, set RTDW_HOME to a folder."
