"""Paimon tables, against Flink with Paimon."""

import os
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

from engines import ask, require
from inputs import millions
from measure import TENFOLD, TIMES, Cost, best, command, once, print_row, settle
from views import FLINK, generated, table

CHANGES, KEYS, LARGE, SMALL = 2_000_000 * TIMES, 1_000_000 * TIMES, 10_000_000, 1000
COLUMNS = "id BIGINT, user_id BIGINT, amount DECIMAL(10, 2), status STRING, at_ms BIGINT"
TYPES = "types=amount:DECIMAL(10,2)"
JARS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "rtdw/bench-lake-jars")
ARTIFACTS = [
    "org.apache.paimon:paimon-flink-2.2:2.1.0",
    "org.apache.hadoop:hadoop-client-api:3.4.2",
    "org.apache.hadoop:hadoop-client-runtime:3.4.2",
]
WAREHOUSE = Path("lake").resolve().as_uri()
CATALOG = f"CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '{WAREHOUSE}');\n"
IN_FLINK = "lake.`default`.t"
TABLE = "paimon:lake/default.db/t"


def orders(count: int, id_of_n: str) -> str:
    return f"""SELECT {id_of_n} AS id, hash(n) % 200000 AS user_id,
        (hash(-n) % 100000 / 100)::DECIMAL(10, 2) AS amount,
        ['placed', 'paid', 'shipped'][1 + (hash(n, 2) % 3)::INT] AS status,
        1798156800000 + n AS at_ms FROM range({count}) numbers(n)"""


def in_flink(script: str, parallelism: int, mode: str) -> Cost:
    """Its time leaves out the JVM's start and the planning."""
    for artifact in ARTIFACTS:
        if not (JARS / f"{'-'.join(artifact.split(':')[1:])}.jar").exists():
            copy = [
                "mvn",
                "-B",
                "-q",
                "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy",
            ]
            subprocess.run(
                [*copy, f"-Dartifact={artifact}", f"-DoutputDirectory={JARS}"], check=True
            )
    os.environ["HADOOP_CLASSPATH"] = ":".join(map(str, JARS.glob("*.jar")))
    Path("job.sql").write_text(f"SET execution.runtime-mode={mode};\n{CATALOG}{script}")
    printed = once(shlex.split(f"{sys.executable} {FLINK} job.sql {parallelism}"))[1]
    return Cost(*map(float, printed.split()[-2:]))


def digest(path: str) -> tuple[object, ...]:
    """Of each key's last row."""
    return ask(
        f"""SELECT count(*), sum(hash(id::BIGINT, amount::DECIMAL(10, 2), status)::HUGEINT) FROM (
            FROM read_ndjson('{path}')
            QUALIFY row_number() OVER (PARTITION BY id ORDER BY at_ms DESC) = 1)"""
    )[0]


def require_rows(expected: tuple[object, ...], what: str) -> None:
    once(shlex.split(f"stream-copy {TABLE} --to read.jsonl"))
    lines = int(once(["wc", "-l", "read.jsonl"])[1].split()[0])
    require(digest("read.jsonl") == expected and lines == expected[0], what)


def from_scratch(line: str) -> tuple[Cost, str]:
    for folder in ("lake", "lake-home", "checkpoints"):
        settle(folder)
    return once(shlex.split(line))


def write_and_read() -> None:
    changes = generated("lake", orders(CHANGES, f"if(n < {KEYS}, n, hash(n, 1) % {KEYS})"))
    expected = digest(changes)
    line = f"table-sync {changes} --key id --job j --home lake-home --to {TABLE}?bucket=2&{TYPES}"
    ours, _ = best(lambda: from_scratch(line), None)
    require_rows(expected, "our table")
    peers = []
    script = f"""{table("changes", changes, COLUMNS, "json")}CREATE TABLE {IN_FLINK}
        ({COLUMNS}, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('bucket' = '2', 'sequence.field' = 'at_ms');
INSERT INTO {IN_FLINK} SELECT * FROM changes;\n"""
    for parallelism in () if TENFOLD else (1, 2):
        from_scratch("true")
        peers.append(in_flink(script, parallelism, "streaming"))
        require_rows(expected, "Flink's table")
    what = f"`table-sync --job`: {millions(CHANGES)} changes of {millions(KEYS)} keys into Paimon"
    print_row(what, ours, min(peers, default=None), [changes])

    # Both read the table that Flink left, unless it was left out.
    ours, _ = command(f"stream-copy {TABLE} --to read.jsonl", "read.jsonl")
    peers = []
    script = (
        table("sink", "sink", COLUMNS, "json") + f"INSERT INTO sink SELECT * FROM {IN_FLINK};\n"
    )
    for parallelism in () if TENFOLD else (1, 2):
        settle("sink")
        peers.append(in_flink(script, parallelism, "batch"))
        require(digest("sink/part-*") == expected, "Flink's read")
    print_row("`stream-copy`: that table as JSON Lines", ours, min(peers, default=None), [])


def small_commits() -> None:
    rows = generated("lake-large", orders(LARGE, "n"))
    sync = f"table-sync --key id --home lake-home --to {TABLE}?changelog-producer=lookup&{TYPES}"
    load, _ = from_scratch(f"{sync} {rows} --job load")
    print_row(
        f"`table-sync --job`: {millions(LARGE)} rows, with a `lookup` changelog", load, None, [rows]
    )
    follow = f"stream-copy {TABLE}?snapshot=1 --home lake-home --job follow --to /dev/null"
    follow += " --stats s.json"
    once(shlex.split(follow))
    costs = []
    for commit in range(30):
        changed = orders(SMALL, f"(n * 9973 + {commit} * 331) % {LARGE}")
        later = f"SELECT * REPLACE (at_ms + {LARGE * (commit + 1)} AS at_ms) FROM ({changed})"
        ask(f"COPY ({later}) TO 'small-{commit}.jsonl'")
        costs.append(once(shlex.split(f"{sync} small-{commit}.jsonl --job small-{commit}"))[0])
    once(shlex.split(follow))
    require(ask("SELECT read FROM 's.json'")[0][0] == 2 * SMALL * len(costs), "the changelog")
    script = table("changes", "small-0.jsonl", COLUMNS, "json")
    script += f"INSERT INTO {IN_FLINK} SELECT * FROM changes;\n"
    peer = in_flink(script, 2, "batch")
    what = f"{SMALL:,} changes into that table"
    print_row(f"{what}: the median of {len(costs)} runs", statistics.median_low(costs), peer, [])
    print_row(f"{what}: the slowest", max(costs), None, [])


def lake() -> None:
    write_and_read()
    if not TENFOLD:
        small_commits()
