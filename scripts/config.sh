# shellcheck shell=bash disable=SC2034
# The warehouse's settings, which every step reads. Edit them here, or set them in the environment.

# embedded keeps everything under RTDW_HOME. lake makes the DWD and DM tables Paimon's, in RTDW_WAREHOUSE.
# servers moves streams, dimensions and marts to the three below.
: "${RTDW_MODE:=embedded}"
: "${RTDW_KAFKA:=kafka://localhost:9092}"
: "${RTDW_DIMENSIONS:=redis://localhost:6379}" # or hbase://localhost:8080
: "${RTDW_MARTS:=mysql://etl@localhost:3306/dm}"

# Where the data comes from.
: "${RTDW_ACCESS_LOG:=/var/log/nginx/access.log*}" # a glob that covers its rotated files
: "${RTDW_SHOP:=mysql://cdc@localhost:3306}"       # or a folder of binlog files
: "${RTDW_ITEMS:=/data/items}"                     # a folder dt=2026-12-25 for each day, with _SUCCESS
: "${RTDW_OFFLINE:=}"                              # the offline copy of the log; without one, it is parsed again
RTDW_LOG_FORMAT=()                                 # log-parse's flags, if the format is not combined

# Where it goes.
: "${RTDW_HOME:=/var/lib/rtdw}"
: "${RTDW_ARCHIVE:=$RTDW_HOME/archive}" # or webhdfs://namenode:9870/archive
: "${RTDW_WAREHOUSE:=$RTDW_HOME/lake}"  # in lake mode; or s3://bucket/lake
: "${RTDW_MART_OPTIONS:=iceberg=true}"  # so that DuckDB and ClickHouse can read the lake's marts too
: "${RTDW_APP:=$RTDW_HOME/app}"
: "${RTDW_TZ:=UTC}"

# How long it stays. A replay reaches back as far as its input is kept.
: "${RTDW_KEEP_STREAMS:=7d}"
: "${RTDW_KEEP_VISITORS:=7d}"
: "${RTDW_KEEP_ARCHIVES:=365d}"
: "${RTDW_KEEP_VERSIONS:=400d}" # longer than an order can go on changing

# Cron's PATH is bare. For passwords, export RTDW_MYSQL_PASSWORD and its like here, from a file of mode 600.
export RTDW_HOME RTDW_TZ TZ=$RTDW_TZ PATH=$PATH:/usr/local/bin:${HOME:-}/.cargo/bin

. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# The address of each kind of thing, by its name. A stream's writer may add a column, whose records then stay in
# order for each of its values, however a topic is partitioned.
# Writers drop records at this age even if they are unread. Until then, expire.sh spares those.
stream() { echo "stream:$1?keep=90d"; }
dimension() { echo "table:$1?keep=$RTDW_KEEP_VERSIONS"; }
facts() { echo "table:$1"; }
mart() { echo "table:$1"; }
case $RTDW_MODE in
embedded) ;;
lake)
    facts() { on "paimon:$RTDW_WAREHOUSE" "dwd.db/$1"; }
    mart() { on "paimon:$RTDW_WAREHOUSE" "dm.db/$1" "$RTDW_MART_OPTIONS"; }
    ;;
servers)
    stream() { on "$RTDW_KAFKA" "$1" "${2:+key=$2}"; }
    dimension() { on "$RTDW_DIMENSIONS" "$1" "keep=$RTDW_KEEP_VERSIONS"; }
    mart() { on "$RTDW_MARTS" "$1"; }
    ;;
*)
    echo "config.sh: RTDW_MODE is '$RTDW_MODE'; it must be embedded, lake or servers" >&2
    exit 2
    ;;
esac

# A join that ran before the first load would give NULLs for good.
require_items() {
    [ -s "$RTDW_HOME/steps/dim-items.day" ] && return
    echo "$(basename "$0"): the items are not loaded yet; run dim-items.sh" >&2
    exit 2
}
