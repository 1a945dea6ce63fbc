"""A month in which a warehouse is changed nearly every day, while its commands are killed.

It begins with a backfill. Then shards get DDL and are dropped, a view is edited behind expired
input, days are replayed, and the marts move. Every mart must equal DuckDB's recompute, apart from
the NULLs that --migrate announced.

Run it in an empty folder, with the binaries on PATH and the variables of `services.sh up`.
"""

import argparse
import contextlib
import json
import os
import random
import shlex
import signal
import subprocess
import time
import uuid
from collections import Counter, defaultdict
from pathlib import Path

from changing import SERVER, Clicks, Shards, day_text, recompute
from sources import SCRIPTS, sh

POINTS = ["staged", "sealed", "saving", "committed", "published"]
METRICS = {
    "n": "COUNT(*)",
    "most": "MAX(amount)",
    "kinds": "COUNT(DISTINCT amount)",
    "twice": "2 * SUM(amount)",
    "least_amount": "MIN(amount)",
}
PROJECTION = """
CREATE TEMPORARY TABLE clean (id BIGINT, nginx_ts BIGINT, uid INT)
WITH ('connector' = 'rtdw', 'address' = 'stream:clean');
SELECT nginx_ts, uid, CAST(TO_TIMESTAMP_LTZ(nginx_ts, 3) AS DATE) AS stat_date
FROM clean WHERE id > 0
"""


class Warehouse:
    def __init__(self, name, on_servers, rng):
        self.name, self.rng, self.counts, self.seconds = name, rng, Counter(), {}
        topic = f"{os.environ['RTDW_TEST_KAFKA']}/{name}_" if on_servers else "stream:"
        self.orders, self.clicks = f"{topic}orders", f"{topic}clicks"
        table = f"{SERVER}/{name}/dm_" if on_servers else "table:"
        self.marts = {mart: table + mart for mart in ("mirror", "sales", "traffic")}
        self.on_servers, self.filter = on_servers, "is_bot = 0"
        self.metrics = {"total": "SUM(amount)"}
        # For each metric that could not be known, the groups that there were.
        self.unknown = defaultdict(set)
        Path("dwd.sql").write_text(PROJECTION)
        self.write_view()

    def write_view(self):
        columns = ", ".join(f"{call} AS {name}" for name, call in self.metrics.items())
        Path("sales.sql").write_text(
            f"""CREATE TEMPORARY TABLE orders (dt DATE, region INT, amount INT) WITH (
            'connector' = 'rtdw', 'address' = '{self.orders}', 'changelog-mode' = 'retract');
            SELECT dt, region, {columns} FROM orders GROUP BY dt, region"""
        )

    def jobs(self):
        shards = f"--tables '{self.name}.orders_*' --route '{self.name}.orders_*=shop.orders'"
        visitors = "--user uid --by stat_date"
        lines = {
            "capture": f"binlog-to-kafka {SERVER} {shards} --to {self.orders}",
            "mirror": f"table-sync {self.orders} --to {self.marts['mirror']}",
            "sales": f"view-refresh sales.sql --to {self.marts['sales']}",
            "live": f"stream-copy live.jsonl?from={day_text(-2)} --to {self.clicks}",
            "clean": f"stream-copy {self.clicks} --filter '{self.filter}' --to stream:clean",
            "dwd": "view-refresh dwd.sql --to stream:dwd",
            "traffic": f"uv-dedupe stream:dwd {visitors} --to {self.marts['traffic']}",
        }
        return {job: f"{line} --job {job}" for job, line in lines.items()}

    def attempt(self, line, may_be_killed):
        """Gives what it said, or None if it was killed."""
        environment, kill = dict(os.environ), self.rng.random() if may_be_killed else 1
        if kill < 0.25:
            environment["RTDW_CRASH_AT"] = self.rng.choice(POINTS)
        started, share = time.monotonic(), self.rng.random()
        with subprocess.Popen(
            shlex.split(line),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            if 0.25 <= kill < 0.5:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(share * self.seconds.get(line, 0.05))
                process.kill()
            said = process.communicate()[0]
        if process.returncode == -signal.SIGKILL:
            self.counts["kills"] += 1
            return None
        assert process.returncode == 0, f"{line}\n{said}"
        self.seconds[line] = time.monotonic() - started
        return said

    def finish(self, line):
        """As an operator does, who gives a command again until it has ended."""
        if self.attempt(line, may_be_killed=True) is None:
            self.attempt(line, may_be_killed=False)

    def turn(self, jobs=None):
        for job, line in self.jobs().items():
            if job in jobs if jobs else self.rng.random() < 0.4:
                self.attempt(line, may_be_killed=True)

    def catch_up(self, jobs):
        for job in jobs:
            self.finish(self.jobs()[job])

    def rows(self, mart, columns):
        records = map(json.loads, sh(f"table-query {self.marts[mart]}").splitlines())
        return [[str(record.get(column)) for column in columns] for record in records]

    def expire_orders(self):
        self.catch_up(["capture", "mirror", "sales"])
        if self.on_servers:
            topic = f"{self.name}_orders"
            listed = json.loads(sh(f"'{SCRIPTS}/services.sh' tool kcat -L -J -t {topic}"))
            numbers = [partition["partition"] for partition in listed["topics"][0]["partitions"]]
            ends = [{"topic": topic, "partition": number, "offset": -1} for number in numbers]
            Path("ends.json").write_text(json.dumps({"version": 1, "partitions": ends}))
            sh(f"'{SCRIPTS}/services.sh' tool kafka-delete-records --offset-json-file ends.json")
        else:
            sh("warehouse-admin expire --streams 0s stream:orders")

    def edit_view(self):
        self.expire_orders()
        groups = {tuple(row) for row in self.rows("sales", ["dt", "region"])}
        name = self.rng.choice([name for name in METRICS if name not in self.metrics])
        self.metrics[name] = METRICS[name]
        if len(self.metrics) > 3:
            del self.metrics[list(self.metrics)[1]]
        self.write_view()
        line = self.jobs()["sales"] + " --migrate"
        is_announced = f"cannot know the result.{name}," in sh(line + " --explain")
        self.unknown[name] = groups if is_announced else set()
        self.finish(line)
        self.counts["edits"] += 1

    def replay(self, day, new_filter):
        self.catch_up(["live", "clean", "dwd", "traffic"])
        self.filter = new_filter
        self.finish(f"warehouse-admin rewind clean --from {day_text(day)}")
        self.counts["replays"] += 1

    def move(self, mart):
        self.catch_up([mart])
        place = os.environ["RTDW_TEST_REDIS"] if self.on_servers else "paimon:lake"
        self.marts[mart] = f"{place}/{self.name}_{mart}"
        self.finish(self.jobs()[mart] + " --fill")
        self.counts["moves"] += 1

    def compare(self, shards):
        self.catch_up(self.jobs())
        for mart, (columns, wanted) in recompute(shards, self.metrics).items():
            found = self.rows(mart, columns)
            by_group = {tuple(row[:2]): row for row in found}
            for row in wanted if mart == "sales" else []:
                group = tuple(row[:2])
                for at, column in enumerate(columns):
                    if group in self.unknown[column] and by_group.get(group, row)[at] == "None":
                        row[at] = "None"
                        self.counts["announced NULLs"] += 1
            differing = sorted({*map(tuple, wanted)} ^ {*map(tuple, found)})[:10]
            assert wanted and sorted(wanted) == sorted(found), f"{mart} {columns}: {differing}"
            self.counts["rows compared"] += len(wanted)


def live(warehouse, shards, rng):
    clicks = Clicks(rng)
    warehouse.finish(f"stream-copy hive?until={day_text(-2)} --job history --to {warehouse.clicks}")
    events = ["ddl"] * 7 + ["shard"] * 4 + ["edit"] * 4 + ["bug"] * 3 + [*warehouse.marts]
    events += [None] * (28 - len(events))
    rng.shuffle(events)
    wrong_since = None
    for day, event in enumerate([None, *events, None]):
        if wrong_since is not None:
            warehouse.replay(wrong_since, "is_bot = 0")
            wrong_since = None
        if day % 10 == 1:
            warehouse.compare(shards)
        if event == "bug":
            wrong_since = day - rng.randrange(1, 4)
            warehouse.replay(wrong_since, "is_bot = 1 OR uid < 9")
        shards.trade(day)
        clicks.add(day)
        if day == 0:
            warehouse.catch_up(warehouse.jobs())
        warehouse.turn()
        if event == "ddl":
            shards.alter(day, meanwhile=lambda: warehouse.turn(["capture", "mirror"]))
            warehouse.counts["DDL"] += 1
        elif event == "shard":
            shards.replace_one()
            warehouse.counts["shards dropped"] += 1
        elif event == "edit":
            warehouse.edit_view()
        elif event == "bug":
            warehouse.catch_up(["live", "clean", "dwd", "traffic"])
        elif event:
            warehouse.move(event)
    warehouse.compare(shards)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--servers", action="store_true", help="use Kafka, MySQL and Redis")
    args = parser.parse_args()

    os.environ.update(RTDW_TZ="UTC", RTDW_HOME=str(Path("warehouse").absolute()))
    rng, name = random.Random(args.seed), f"month_{uuid.uuid4().hex[:12]}"
    shards, warehouse = Shards(name, rng), Warehouse(name, args.servers, rng)
    try:
        live(warehouse, shards, rng)
    finally:
        shards.sql(f"DROP DATABASE {name}")
    assert warehouse.counts["kills"] and warehouse.counts["announced NULLs"], warehouse.counts
    print(f"The marts equal DuckDB's, after {dict(warehouse.counts)}")


if __name__ == "__main__":
    main()
