#!/usr/bin/env bash
# Runs rtdw and a peer on the same generated inputs, checks that their answers agree, and prints a table.
#
# Usage: scripts/dev/bench.sh [--tenfold] [CASE...]
#
# By default it runs parse, uv, diff, check, traffic, binlog, load, flink, nexmark, stream, table and lake. The
# other cases are odd, memory, refresh, dimension, follow, kafka, mysql, redis and hbase; docs/design/performance.md describes them.
# It needs GNU time and Java 17, and installs its peers into ~/.cache/rtdw.
# Inputs are kept in $RTDW_BENCH_DIR if that is set.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
venv=${XDG_CACHE_HOME:-$HOME/.cache}/rtdw/bench-venv

cargo build --release --locked --manifest-path "$root/Cargo.toml"
PATH=${CARGO_TARGET_DIR:-$root/target}/release:$PATH

python3 -m venv "$venv"
"$venv/bin/pip" install --quiet duckdb chdb lmdb apache-flink==2.3.0

dir=${RTDW_BENCH_DIR:-}
if [ -z "$dir" ]; then
    dir=$(mktemp -d)
    trap 'rm -rf "$dir"' EXIT
fi
mkdir -p "$dir"
cd "$dir"
RTDW_TZ=UTC "$venv/bin/python" -B "$root/scripts/dev/bench/cases.py" "$@"
