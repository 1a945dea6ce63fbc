"""table-query --sql over Parquet, against DuckDB."""

import shlex
from pathlib import Path

from engines import DUCKDB, ask, require_same_rows, timed
from inputs import millions
from measure import TIMES, command, print_row

ROWS = 5_000_000 * TIMES
SALES = f"sales-{TIMES}x.parquet"
KEYS = {"300 cities": "city", f"{millions(ROWS // 5)} users": "user_id"}


def sql() -> None:
    if not Path(SALES).exists():
        ask(f"""COPY (SELECT n AS id, 'city ' || hash(n, 1) % 300 AS city,
            (hash(n, 2) % {ROWS // 5})::BIGINT AS user_id,
            (hash(n, 3) % 100000 / 100)::DECIMAL(10, 2) AS amount,
            TIMESTAMP '2026-01-01' + to_seconds(n // 10) AS ts
            FROM range({ROWS}) numbers(n)) TO '{SALES}'""")
    for groups, key in KEYS.items():
        query = f"SELECT {key}, COUNT(*) AS n, SUM(amount) AS total FROM '{SALES}' GROUP BY 1"
        line = shlex.join(["table-query", "--sql", query, "--to", "ours.jsonl"])
        ours, _ = command(line, "ours.jsonl")
        peer = timed(DUCKDB, f"COPY ({query}) TO 'theirs.jsonl'", "theirs.jsonl")
        require_same_rows("ours.jsonl", "theirs.jsonl", f"{key}, n, total")
        what = f"`table-query --sql`: {millions(ROWS)} rows of Parquet grouped by {groups}; DuckDB"
        print_row(what, ours, peer, [])
