"""A view's job with large state: its first load against DuckDB, and its later refreshes."""

import json
import os
import random
import shlex
import statistics
from collections.abc import Callable
from pathlib import Path

from batch import THEIRS, duckdb
from engines import ask, require, require_same_rows
from inputs import millions
from measure import TENFOLD, TIMES, Cost, command, once, print_row, settle
from views import generated, table

JOB = "view-refresh job.sql --job view --home warehouse --to stream:view"
EVENTS = 5_000_000 * TIMES
GROUPS = 1_000_000 * TIMES
MANY_GROUPS = 20_000_000
COLUMNS = "uid STRING, amount BIGINT, ts BIGINT"
TOTALS = "SELECT uid, COUNT(*) AS events, SUM(amount) AS total, MAX(ts) AS latest"


def write_job(path: str) -> None:
    Path("job.sql").write_text(f"{table('t', path, COLUMNS, 'json')}{TOTALS} FROM t GROUP BY uid")


def first_load(flags: str) -> Cost:
    """Also checks the rows that the stream's changes leave against DuckDB's."""
    cost, _ = command(f"{JOB} {flags}", "warehouse")
    changes = "read_json('warehouse/streams/view/*.jsonl')"
    ask(
        f"""COPY (SELECT uid, events, total, latest FROM {changes} GROUP BY ALL
            HAVING sum(if(_op[1] = '+', 1, -1)) <> 0) TO 'left.jsonl' (FORMAT json)"""
    )
    require_same_rows("left.jsonl", THEIRS, "uid, events, total, latest")
    return cost


def purchases() -> str:
    rows = f"""SELECT 1767225600000 + n * 17 AS ts, 'u' || hash(n) % {GROUPS} AS uid,
        '10.' || hash(n, 1) % 256 || '.0.' || hash(n, 2) % 256 AS remote_addr, '/item' AS path,
        hash(n, 3) % 10000 AS item_id, 'direct' AS channel, hash(n, 4) % 100000 AS amount
        FROM range({EVENTS}) numbers(n)"""
    return generated("purchases", rows)


def load() -> None:
    path = purchases()
    write_job(path)
    columns = "{uid: 'TEXT', amount: 'BIGINT', ts: 'BIGINT'}"
    peer = duckdb(f"{TOTALS} FROM read_ndjson('{path}', columns = {columns}) GROUP BY uid")
    what = f"A view's first load, {millions(EVENTS)} events of {millions(GROUPS)} groups; DuckDB"
    print_row(what, first_load(""), peer, [path])
    if not TENFOLD:
        for ours, other in (("--memory 64M", "--memory 4G"), ("--threads 2", "--threads 1")):
            print_row(f"With `{ours}`; with `{other}`", first_load(ours), first_load(other), [])


def later_refreshes(what: str, change: Callable[[], None], least_written: int) -> None:
    costs = []
    for _ in range(21):
        change()
        os.sync()
        costs.append(once(shlex.split(f"{JOB} --stats stats.json"))[0])
        written = json.loads(Path("stats.json").read_text())["written"]
        require(written >= least_written, f"{written} changes were written")
    print_row(f"{what}: the median of 21", statistics.median_low(costs), None, [])
    print_row("The slowest of them", max(costs), None, [])
    idle = statistics.median_low(once(shlex.split(JOB))[0] for _ in range(21))
    print_row("A run with nothing new", idle, None, [])


def add_events() -> None:
    with Path("fresh.jsonl").open("a") as file:
        for user in random.sample(range(MANY_GROUPS), 1000):
            file.write(f'{{"uid":"u{user}","amount":{random.randrange(10**5)},"ts":1}}\n')


def refresh() -> None:
    rows = f"SELECT 'u' || n AS uid, n % 1000 AS amount, n AS ts FROM range({MANY_GROUPS}) t(n)"
    settle("warehouse")
    ask(f"COPY ({rows}) TO 'fresh.jsonl' (FORMAT json)")
    write_job("fresh.jsonl")
    random.seed(1)
    print_row(
        f"The first load of {millions(MANY_GROUPS)} groups", once(shlex.split(JOB))[0], None, []
    )
    later_refreshes("1,000 changes", add_events, 2000)
    settle("warehouse")
    settle("fresh.jsonl")
