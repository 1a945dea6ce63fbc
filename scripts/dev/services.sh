#!/usr/bin/env bash
# Installs, starts and stops the real servers that the tests run against.
#
# Each services/NAME.sh defines:
#   NAME_install  fetch the programs, unless they are there
#   NAME_start    start the processes, in the current directory, and wait until they answer
#   NAME_answers  succeed if the server serves requests
#   NAME_exports  print the variables that tests read
#   NAME_processes, an array in the order of starting
set -euo pipefail

readonly SERVERS=(kafka registry mysql mariadb redis hbase hdfs s3)
readonly SILENT_SECONDS=20
HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/services
CACHE=$(realpath -m "${RTDW_SERVICES:-${XDG_CACHE_HOME:-$HOME/.cache}/rtdw/services}")
BASE_PORT=${RTDW_SERVICES_PORT:-23400}
PROGRAMS=$CACHE/programs
DATA=${RTDW_SERVICES_DATA:-$CACHE/data/$BASE_PORT}

usage() {
    cat <<EOF
Usage: scripts/dev/services.sh up|down|status|install [SERVER...]
       scripts/dev/services.sh tool CLIENT [ARG...]
       scripts/dev/services.sh pid SERVER PROCESS

  up      install and start servers, then print the variables that tests read:
          eval "\$(scripts/dev/services.sh up)"
  down    stop servers; their data stays
  status  print one line per server; fail if one does not answer
  install fetch the programs, and start nothing
  tool    run a server's own client against it
  pid     print the id of a server's process, such as hdfs datanode; fail if it does not run

Servers: ${SERVERS[*]} (default: all)
Clients: mysql mariadb redis-cli kcat kafka-console-consumer
         kafka-consumer-groups kafka-delete-records kafka-topics

Environment:
  RTDW_SERVICES       where programs, data and logs go (now $CACHE)
  RTDW_SERVICES_PORT  the first of 30 loopback ports (now $BASE_PORT); each value is
                      a separate instance with its own data
  RTDW_SERVICES_DATA  where this instance's data and logs go (now $DATA)
  RTDW_MYSQL_VERSION  MySQL's version on conda-forge (now $MYSQL_VERSION); each
                      version has its own data
EOF
}

say() { echo "services: $*" >&2; }

die() {
    say "$@"
    exit 1
}

export_line() { printf 'export %s=%q\n' "$1" "$2"; }

if ! [[ $BASE_PORT =~ ^[1-9][0-9]{3,4}$ ]] || ((BASE_PORT < 1024 || BASE_PORT > 32738)); then
    die "RTDW_SERVICES_PORT must be 1024 to 32738, below the ports that outgoing connections take"
fi

# shellcheck source-path=SCRIPTDIR/services
{
    source "$HERE/install.sh"
    source "$HERE/process.sh"
    source "$HERE/kafka.sh"
    source "$HERE/registry.sh"
    source "$HERE/mysql.sh"
    source "$HERE/mariadb.sh"
    source "$HERE/redis.sh"
    source "$HERE/hadoop.sh"
    source "$HERE/hbase.sh"
    source "$HERE/hdfs.sh"
    source "$HERE/s3.sh"
}

# Tests call this script in parallel; the lock lasts until the calling subshell ends.
enter_server() {
    mkdir -p "$DATA/$1"
    cd "$DATA/$1"
    exec 9>lock
    flock 9
}

server_runs() {
    local -n processes=$1_processes
    local process
    for process in "${processes[@]}"; do
        running "$process" || return 1
    done
}

# A server that runs but is silent may be busy, or killed and not yet gone; waiting tells which.
server_works() {
    local deadline=$((SECONDS + SILENT_SECONDS))
    while server_runs "$1" && ((SECONDS < deadline)); do
        "$1_answers" &>/dev/null && return
        sleep 0.2
    done
    return 1
}

server_stop() {
    local -n processes=$1_processes
    local i
    for ((i = ${#processes[@]} - 1; i >= 0; i--)); do
        stop "${processes[i]}"
    done
}

server_up() (
    enter_server "$1"
    if ! server_works "$1"; then
        "$1_install"
        server_stop "$1"
        say "starting $1"
        "$1_start"
    fi >&2
    "$1_exports"
)

server_down() (
    [[ -d $DATA/$1 ]] || return 0
    enter_server "$1"
    server_stop "$1"
)

server_status() (
    if ! cd "$DATA/$1" 2>/dev/null || ! server_runs "$1"; then
        printf '%-8s down\n' "$1"
        return 1
    elif ! "$1_answers" &>/dev/null; then
        printf '%-8s down (runs but does not answer; logs are in %s)\n' "$1" "$PWD"
        return 1
    fi
    printf '%-8s up   %s\n' "$1" "$("$1_exports" | sed -n '1s/^[^=]*=//p')"
)

process_id() (
    enter_server "$1"
    running "$2" || die "$1 has no process $2 that runs"
    cut -d ' ' -f 1 "$2.pid"
)

tool() {
    local client=${1:-}
    shift || true
    case $client in
    mysql) mysql_install && mysql_client --database=test "$@" ;;
    mariadb) mariadb_install && mariadb_client --database=test "$@" ;;
    redis-cli) redis_install && redis_client "$@" ;;
    kcat) install_debian kcat && kcat -b "$KAFKA_BROKER" "$@" ;;
    kafka-console-consumer) kafka_tool consumer.ConsoleConsumer "$@" ;;
    kafka-consumer-groups) kafka_tool consumer.group.ConsumerGroupCommand "$@" ;;
    kafka-delete-records) kafka_tool DeleteRecordsCommand "$@" ;;
    kafka-topics) kafka_tool TopicCommand "$@" ;;
    *) die "unknown client '$client'; see --help" ;;
    esac
}

main() {
    local action=${1:-} server code=0
    shift || true
    case $action in
    up | down | status | install) ;;
    tool)
        tool "$@"
        return
        ;;
    pid)
        process_id "${1:?name a server}" "${2:?name one of its processes}"
        return
        ;;
    -h | --help)
        usage
        return
        ;;
    *)
        usage >&2
        return 2
        ;;
    esac
    (($#)) || set -- "${SERVERS[@]}"
    for server; do
        declare -F "${server}_exports" >/dev/null || die "unknown server '$server'; choose from: ${SERVERS[*]}"
    done
    for server; do
        case $action in
        up) server_up "$server" ;;
        install) "${server}_install" ;;
        down) server_down "$server" ;;
        status) server_status "$server" || code=1 ;;
        esac
    done
    return "$code"
}

main "$@"
