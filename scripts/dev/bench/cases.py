"""The benchmark's cases. Each runs in the current folder, and stops if an answer is wrong."""

import sys

from ad_hoc import sql
from batch import check, diff, parse, uv
from binlog import binlog
from dimension import dimension
from follow import follow
from jobs import stream, table
from lake import lake
from large_state import load, refresh
from measure import print_header
from memory import memory
from nexmark import nexmark
from odd import odd
from servers import hbase, kafka, mysql, redis
from traffic import traffic
from views import flink

USUAL = [parse, uv, diff, check, traffic, binlog, load, flink, nexmark, sql, stream, table, lake]
SERVERS = [kafka, mysql, redis, hbase]


def main(arguments: list[str]) -> None:
    names = [name for name in arguments if name != "--tenfold"]
    cases = {
        case.__name__: case for case in [*USUAL, odd, memory, refresh, dimension, follow, *SERVERS]
    }
    cases["spill"] = memory
    if not set(names) <= set(cases):
        sys.exit(f"usage: scripts/dev/bench.sh [--tenfold] [{' | '.join(cases)}]...")
    print_header()
    for case in [cases[name] for name in names] or USUAL:
        case()


if __name__ == "__main__":
    main(sys.argv[1:])
