#!/usr/bin/env bash
# Runs one step, and passes flags on to its tool. A step is NAME.sh, or else NAME.sql.
#
# Usage: step.sh NAME [FLAG...]    as in: step.sh dm-traffic --follow
set -euo pipefail

here=$(dirname "$0")
name=${1:?usage: step.sh NAME [FLAG...]}
shift

if [ -e "$here/$name.sh" ]; then
    exec bash "$here/$name.sh" "$@"
elif [ -e "$here/$name.sql" ]; then
    . "$(dirname "$0")/config.sh"
    exec view-refresh "$here/$name.sql" --job "$name" "$@"
fi
echo "step.sh: $here has neither $name.sh nor $name.sql" >&2
exit 2
