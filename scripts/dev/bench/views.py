"""view-refresh as a job, against Flink with checkpoints."""

import shlex
import sys
from pathlib import Path

from engines import ask, require
from inputs import millions
from measure import TENFOLD, TIMES, Cost, best, once, print_row, settle

FLINK = shlex.quote(str(Path(__file__).with_name("flink_sql.py")))
ORDERS = "id BIGINT, user_id BIGINT, amount DECIMAL(10, 2)"
INSERTS, USERS, VISITS = 1_000_000 * TIMES, 200_000 * TIMES, 3_000_000 * TIMES
QUERIES = {
    f"GROUP BY over {millions(INSERTS)} inserts and as many updates, {USERS:,} groups": (
        ["orders"],
        "user_id BIGINT, orders BIGINT, total DECIMAL(38, 2)",
        "SELECT user_id, COUNT(*), SUM(amount) FROM orders GROUP BY user_id",
    ),
    "The same changes joined to their users": (
        ["orders", "users"],
        "id BIGINT, city STRING, amount DECIMAL(10, 2)",
        "SELECT id, city, amount FROM orders JOIN users ON orders.user_id = users.user_id",
    ),
    f"Daily COUNT DISTINCT over {millions(VISITS)} visits of {millions(VISITS // 3)} users": (
        ["visits"],
        "d DATE, uv BIGINT",
        "SELECT CAST(ts AS DATE), COUNT(DISTINCT user_id) FROM visits GROUP BY CAST(ts AS DATE)",
    ),
}
# Every order is inserted, and then random ones are updated.
ORDER_CHANGES = f"""
    SELECT lag(after) OVER (PARTITION BY after.id ORDER BY n) AS before, after,
        if(n < {INSERTS}, 'c', 'u') AS op
    FROM (
        SELECT n, {{id: if(n < {INSERTS}, n, hash(n, 1) % {INSERTS}), user_id: hash(n) % {USERS},
            amount: hash(-n) % 100000 / 100}} AS after FROM range({2 * INSERTS}) numbers(n)
    ) ORDER BY n"""


def file_of(name: str) -> str:
    return f"{name}-{TIMES}x.jsonl"


def generated(name: str, rows: str, macros: str = "") -> str:
    path = file_of(name)
    if not Path(path).exists():
        ask(
            f"SET preserve_insertion_order = true; {macros} COPY ({rows}) TO '{path}' (FORMAT json)"
        )
    return path


def table(name: str, path: str, columns: str, form: str) -> str:
    options = f"'connector' = 'filesystem', 'path' = '{Path(path).resolve()}', 'format' = '{form}'"
    return f"CREATE TABLE {name} ({columns}) WITH ({options});\n"


def left_in_sink(columns: str) -> tuple[object, ...]:
    """How many rows the sink's changelog leaves, and the sum of their hashes."""
    row = f"STRUCT({columns})"
    return ask(
        f"""SELECT count(after) - count(before),
            sum(if(after IS NULL, 0, hash(after))::HUGEINT - if(before IS NULL, 0, hash(before)))
        FROM read_ndjson('sink/**/part-*', columns = {{before: '{row}', after: '{row}'}})"""
    )[0]


def from_scratch(line: str) -> tuple[Cost, str]:
    for folder in ("sink", "sink-home", "checkpoints"):
        settle(folder)
    return once(shlex.split(line))


def race(what: str, sources: str, names: list[str], columns: str, query: str) -> None:
    sink = table("sink", "sink", columns, "debezium-json")
    Path("job.sql").write_text(f"{sources}{sink}INSERT INTO sink {query};\n")
    line = "view-refresh job.sql --job view --home sink-home"
    ours, _ = best(lambda: from_scratch(line), None)
    left = left_in_sink(columns)
    require(left[0] != 0, what)
    peers = {}
    if TENFOLD:
        # With ten times the memory it works as at the usual size, where Flink checks it.
        from_scratch(f"{line} --memory 10G")
        require(left == left_in_sink(columns), what)
    else:
        for parallelism in (1, 2):
            _, printed = from_scratch(f"{sys.executable} {FLINK} job.sql {parallelism}")
            peers[Cost(*map(float, printed.split()[-2:]))] = parallelism
            require(left == left_in_sink(columns), f"{what}, parallelism {parallelism}")
    peer = min(peers, default=None)
    what += f"; Flink, parallelism {peers[peer]}" if peer else ""
    print_row(f"`view-refresh`: {what}", ours, peer, [file_of(name) for name in names])


def flink() -> None:
    users = f"SELECT n AS user_id, 'city ' || n % 300 AS city FROM range({USERS}) numbers(n)"
    visits = f"""SELECT hash(n) % {VISITS // 3} AS user_id,
        TIMESTAMP '2026-01-01' + to_seconds(n * 3 * 86400 // {VISITS}) AS ts
        FROM range({VISITS}) numbers(n)"""
    sources = (
        table("orders", generated("orders", ORDER_CHANGES), ORDERS, "debezium-json")
        + table("users", generated("users", users), "user_id BIGINT, city STRING", "json")
        + table("visits", generated("visits", visits), "user_id BIGINT, ts TIMESTAMP(3)", "json")
    )
    for what, (names, columns, query) in QUERIES.items():
        race(what, sources, names, columns, query)
