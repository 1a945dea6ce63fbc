# shellcheck shell=bash disable=SC2034
# The warehouse's settings, which every step reads. To query by hand, read them into your shell too: . config.sh

# The folder of the streams, tables and job state, and the zone that decides days. Without one it is the system's.
export RTDW_HOME=@HOME@
export RTDW_TZ=@ZONE@
# Cron's PATH is bare.
export PATH=@BINARIES@:$PATH

# How long things stay. A replay reaches back as far as its input is kept.
RTDW_KEEP_STREAMS=7d
RTDW_KEEP_VISITORS=7d
RTDW_KEEP_ARCHIVES=365d
RTDW_KEEP_VERSIONS=400d

# shellcheck source=/dev/null
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
