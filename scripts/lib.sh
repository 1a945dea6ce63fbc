# shellcheck shell=bash
# What the steps share. config.sh reads this.

# on SERVER NAME [OPTION]: the address of NAME on a server. That may have options, and end in a prefix_.
on() {
    local place=${1%%\?*}
    local options=${1#"$place"}${3:+&$3}
    [[ $place = *[/_] ]] || place+=/
    echo "$place$2${options:+?${options#?}}"
}

# Its argument as a string of SQL.
quoted() { echo "'${1//\'/\'\'}'"; }

# Ends a step that is still running from before, with the tools' own code for that.
alone() {
    mkdir -p "$RTDW_HOME/steps"
    exec 9>>"$RTDW_HOME/steps/$(basename "$0" .sh).lock"
    flock --nonblock 9 || exit 75
}

# remember NAME VALUE: keeps how far a step has come, for its next run.
remember() {
    local file=$RTDW_HOME/steps/$1
    echo "$2" >"$file.new" && sync "$file.new" && mv "$file.new" "$file"
}

recall() { cat "$RTDW_HOME/steps/$1" 2>/dev/null || true; }

# newest NAME FOLDER PATTERN: the last of the snapshots that are named by their day. It fails once that has stayed the
# same for two days, since the export has then stopped.
newest() {
    local IFS='' path last='' mark=$RTDW_HOME/steps/$1.snapshot
    for path in "$2"/$3; do
        [ ! -e "$path" ] || last=${path%/_SUCCESS}
    done
    if [[ -n $last && $last != "$(recall "$1.snapshot")" ]]; then
        mkdir -p "$RTDW_HOME/steps"
        remember "$1.snapshot" "$last"
    elif [[ -z $last || -n $(find "$mark" -mmin +2820) ]]; then
        echo "$(basename "$0"): $2 has no new $3${last:+ since $last}" >&2
        return 1
    fi
    echo "$last"
}
