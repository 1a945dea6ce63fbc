"""view-refresh as a job, against Flink with checkpoints."""

import shlex
import sys
from dataclasses import dataclass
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


def from_scratch(line: str) -> tuple[Cost, str]:
    for folder in ("sink", "sink-home", "checkpoints"):
        settle(folder)
    return once(shlex.split(line))


@dataclass
class Race:
    what: str
    inputs: list[str]
    columns: str
    query: str
    before: str = ""
    flags: str = ""
    jar: str = ""
    # It writes CSV into a folder for each value of its last two columns.
    is_archive: bool = False
    # A result that takes rows back is written as debezium-json, and any other as json.
    changes: bool = False
    # A result that goes by the clock differs from run to run.
    is_compared: bool = True

    def sink(self) -> str:
        if not self.is_archive:
            return table("sink", "sink", self.columns, "debezium-json" if self.changes else "json")
        options = """'csv.write-header' = 'false', 'sink.partition-commit.delay' = '1 min',
            'sink.partition-commit.trigger' = 'partition-time',
            'sink.partition-commit.policy.kind' = 'success-file',
            'partition.time-extractor.timestamp-pattern' = '$dt $hm:00',"""
        plain = table("sink", "sink", self.columns, "csv")
        return plain.replace("WITH (", f"PARTITIONED BY (dt, hm) WITH ({options}")

    def left_in_sink(self) -> tuple[object, ...]:
        """How many rows the sink's changelog leaves, and the sum of their hashes."""
        if not self.is_compared:
            return ("any",)
        if self.is_archive:
            rows = """read_csv('sink/**/part-*', header = false, quote = '"')"""
            return ask(f"SELECT count(*), sum(hash(t)) FROM {rows} t")[0]
        row = f"STRUCT({self.columns})"
        if not self.changes:
            rows = f"read_ndjson('sink/**/part-*', records = false, columns = {{t: '{row}'}})"
            return ask(f"SELECT count(*), sum(hash(t)) FROM {rows}")[0]
        return ask(
            f"""SELECT count(after) - count(before), sum(
                if(after IS NULL, 0, hash(after))::HUGEINT - if(before IS NULL, 0, hash(before)))
            FROM read_ndjson('sink/**/part-*', columns = {{before: '{row}', after: '{row}'}})"""
        )[0]

    def run(self, sources: str) -> None:
        insert = f"INSERT INTO sink {self.query};\n"
        Path("job.sql").write_text(sources + self.before + self.sink() + insert)
        line = f"view-refresh job.sql --job view --home sink-home {self.flags}"
        ours, _ = best(lambda: from_scratch(line), None)
        left = self.left_in_sink()
        require(left[0] != 0, self.what)
        peers = {}
        if TENFOLD:
            # With ten times the memory it works as at the usual size, where Flink checks it.
            from_scratch(f"{line} --memory 10G")
            require(left == self.left_in_sink(), self.what)
        else:
            for parallelism in (1, 2):
                flink = f"{sys.executable} {FLINK} job.sql {parallelism} {self.jar}"
                peers[Cost(*map(float, from_scratch(flink)[1].split()[-2:]))] = parallelism
                require(left == self.left_in_sink(), f"{self.what}, parallelism {parallelism}")
        peer = min(peers, default=None)
        what = self.what + (f"; Flink, parallelism {peers[peer]}" if peer else "")
        print_row(f"`view-refresh`: {what}", ours, peer, [file_of(name) for name in self.inputs])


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
        Race(what, names, columns, query, changes=True).run(sources)
