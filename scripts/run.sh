#!/usr/bin/env bash
# Runs steps in turn. One that fails is reported, and the rest still run. One that is already running is passed over.
#
# Usage: run.sh WHAT...    a step's name, or one of the schedules minutely, hourly, nightly and daily
#
# A step is a .sh or .sql file in this folder. Its comments "runs:", "reads:" and "writes:" name its schedules and its
# streams and tables, with * as a wildcard. Within a schedule, a step runs after those that write what it reads.
set -euo pipefail

here=$(dirname "$0")
steps=()
declare -A runs reads writes state
failed=0

complain() {
    echo "run.sh: $*" >&2
    failed=1
}

read_comments() {
    local file name mark label words
    for file in "$here"/*.sh "$here"/*.sql; do
        name=${file##*/}
        name=${name%.*}
        [[ -e $file && ($file = *.sh || ! -e $here/$name.sh) ]] || continue
        steps+=("$name")
        while IFS=$' \t\r' read -r mark label words || [ -n "$mark" ]; do
            [[ $mark = '#' || $mark = '--' ]] || continue
            case ${label,,} in
            runs:) runs[$name]+=" ${words//[,$'\r']/ } " ;;
            reads:) reads[$name]+=" ${words//[,$'\r']/ }" ;;
            writes:) writes[$name]+=" ${words//[,$'\r']/ }" ;;
            esac
        done <"$file"
        # Otherwise a slip would make a step that silently never runs.
        if [[ $file = *.sql || -n ${runs[$name]:-} ]] && ! [[ ${runs[$name]:-} =~ ^(\ |minutely|hourly|nightly|daily|never)+$ ]]; then
            complain "$file needs a comment 'runs:' with minutely, hourly, nightly, daily or never"
        fi
    done
}

# feeds WRITER READER
feeds() {
    local written wanted
    for written in ${writes[$1]:-}; do
        for wanted in ${reads[$2]:-}; do
            # shellcheck disable=SC2053 # Either may have a wildcard.
            if [[ $wanted = $written || $written = $wanted ]]; then return 0; fi
        done
    done
    return 1
}

# place STEP SCHEDULE: adds the step to `order`, behind the schedule's steps that feed it.
place() {
    local other
    case ${state[$1]:-} in
    placed) return ;;
    waiting)
        complain "$1 is in a circle of steps that read each other; mend their comments 'reads:' and 'writes:'"
        return
        ;;
    esac
    state[$1]=waiting
    for other in "${steps[@]}"; do
        if [[ $other != "$1" && ${runs[$other]:-} = *" $2 "* ]] && feeds "$other" "$1"; then place "$other" "$2"; fi
    done
    state[$1]=placed
    order+=("$1")
}

if (($# == 0)); then
    echo "usage: run.sh WHAT..." >&2
    exit 2
fi
read_comments
set -o noglob

for what; do
    order=()
    state=()
    case $what in
    minutely | hourly | nightly | daily)
        for step in "${steps[@]}"; do
            if [[ ${runs[$step]:-} = *" $what "* ]]; then place "$step" "$what"; fi
        done
        ;;
    *) order=("$what") ;;
    esac
    for step in "${order[@]}"; do
        { "$here/step.sh" "$step" 2>&1 >&3 | sed '/ is already running$/d' >&2; } 3>&1 && continue
        code=$?
        ((code == 75)) || complain "$step failed with exit code $code"
    done
done
exit "$failed"
