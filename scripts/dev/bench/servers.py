"""The cases that need a real server. Each starts its own, on the same cores, and stops it."""

import json
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from engines import require
from inputs import access_log, generate
from measure import RUNS, Cost, once, print_row

SERVICES = str(Path(__file__).parent.parent / "services.sh")
STATEMENT_ROWS = 512


@contextmanager
def server(name: str) -> Iterator[str]:
    """A fresh name on the server, which is an instance apart from the tests'."""
    os.environ["RTDW_SERVICES_PORT"] = "23600"
    _, exports = once([SERVICES, "up", name])
    try:
        yield f"{exports.split()[1].split('=')[1]}/bench{time.time_ns()}"
    finally:
        once([SERVICES, "down", name])


def job(line: str) -> Cost:
    shutil.rmtree("warehouse", ignore_errors=True)
    return once(shlex.split(f"{line} --job bench{time.time_ns()} --home warehouse"))[0]


def kafka() -> None:
    log = access_log()
    with server("kafka") as topic:
        shipped = job(f"stream-copy --raw {log} --to {topic}")
        ours = min(job(f"log-parse {topic} --to {topic}-{run}") for run in range(RUNS))
        once(shlex.split(f"log-parse {log} --to ours.jsonl"))
        once(shlex.split(f"realtime-vs-offline-check --realtime {topic}-0 --offline ours.jsonl"))
    print_row("`stream-copy --raw --job`: 2M lines into Kafka", shipped, None, [])
    rate = f"{2_000_000 / ours.seconds:,.0f} records/s"
    print_row(f"Kafka → `log-parse --job` → Kafka, 2M lines: {rate}", ours, None, [])


def write_statements(rows: str, table: str, path: str) -> None:
    with Path(rows).open() as lines, Path(path).open("w") as out:
        while run := [json.loads(line, parse_float=str) for line in islice(lines, STATEMENT_ROWS)]:
            names = list(run[0])
            updates = ", ".join(f"{name} = VALUES({name})" for name in names[1:])
            tuples = (json.dumps(list(row.values()), ensure_ascii=False)[1:-1] for row in run)
            out.write(f"INSERT INTO {table} ({', '.join(names)}) VALUES ({'),('.join(tuples)})")
            out.write(f" ON DUPLICATE KEY UPDATE {updates};\n")


def mysql() -> None:
    def sql(statements: str) -> tuple[Cost, str]:
        client = [SERVICES, "tool", "mysql", "--default-character-set=utf8mb4", "-N", "-e"]
        return once([*client, statements])

    columns = """item_id bigint PRIMARY KEY, title varchar(200), category varchar(50),
        brand varchar(50), price decimal(18,2), stock int, shop_id int, status varchar(20),
        image_url varchar(200), updated_at datetime"""
    rows = generate("upserts.jsonl", "items --rows 500000")
    with server("mysql") as address:
        table = address.rsplit("/", 1)[1]
        write_statements(rows, table, "upserts.sql")
        ours, peer, sums = [], [], set()
        for run in range(2 * RUNS):
            sql(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
            if run % 2 == 0:
                ours.append(job(f"table-sync {rows} --to {address}"))
            else:
                peer.append(sql("source upserts.sql")[0])
            sums.add(sql(f"CHECKSUM TABLE {table}")[1])
        sql(f"DROP TABLE {table}")
    require(len(sums) == 1, f"the tables' checksums are {sums}")
    what = (
        "`table-sync --job`: 500,000 upserts into MySQL, against `mysql` with the same statements"
    )
    print_row(what, min(ours), min(peer), [])


def load_items(address: str, count: int) -> Cost:
    """Loads a new table, and reads it back to compare it with the input."""
    rows = generate(f"upserts-{count}.jsonl", f"items --rows {count}")
    ours = min(job(f"table-sync {rows} --key item_id --to {address}_{run}") for run in range(RUNS))
    check = f"realtime-vs-offline-check --realtime {address}_0 --offline {rows} --key item_id"
    once(shlex.split(check))
    return ours


def print_load(name: str, count: int, ours: Cost, peer: Cost | None, against: str = "") -> None:
    rate = f"{count / ours.seconds:,.0f} rows/s"
    print_row(f"`table-sync --job`: {count:,} rows into {name}: {rate}{against}", ours, peer, [])


def write_commands(rows: str, path: str) -> None:
    """One HSET for each row, in Redis's own protocol."""
    with Path(rows).open() as lines, Path(path).open("wb") as out:
        for line in lines:
            row = json.loads(line, parse_float=str)
            cells = (str(part) for cell in row.items() for part in cell)
            words = [word.encode() for word in ("HSET", f"peer:{row['item_id']}", *cells)]
            out.write(b"*%d\r\n" % len(words))
            out.writelines(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


def redis() -> None:
    count = 500_000
    with server("redis") as address:
        ours = load_items(address, count)
        write_commands(f"upserts-{count}.jsonl", "upserts.resp")
        peer, printed = once([SERVICES, "tool", "redis-cli", "--pipe"], piped="upserts.resp")
    require(f"errors: 0, replies: {count}" in printed, printed)
    print_load("Redis", count, ours, peer, "; `redis-cli --pipe` with an HSET for each")


def hbase() -> None:
    count = 200_000
    with server("hbase") as address:
        print_load("HBase", count, load_items(address, count), None)
