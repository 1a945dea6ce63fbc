"""The complex dimension: items joined with nine other tables, all of which change."""

import json
import os
import random
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from engines import ask, require
from inputs import millions
from large_state import JOB, later_refreshes
from measure import once, print_row, settle

ITEMS = int(os.environ.get("RTDW_BENCH_ITEMS", "20000000"))
MEMORY = "--memory 2G"


@dataclass
class Table:
    """Row n has the id n. Each other column is n times a prime, modulo a count of values."""

    name: str
    rows: int
    counts: dict[str, int]
    # How many of a refresh's 1,000 changes are its own.
    changes: int
    changed: dict[int, dict[str, int]] = field(default_factory=dict)

    def factor(self, column: str) -> int:
        return [7919, 104729, 1299709, 15485863, 179424673][list(self.counts).index(column)]

    def values(self) -> str:
        others = (
            f"n * {self.factor(name)} % {count} AS {name}" for name, count in self.counts.items()
        )
        return f"SELECT n AS id, {', '.join(others)} FROM range({self.rows}) numbers(n)"

    def declaration(self) -> str:
        columns = ", ".join(f"{name} BIGINT" for name in self.counts)
        options = f"'address' = 'dimension/{self.name}.jsonl', 'changelog-mode' = 'retract'"
        return f"""CREATE TABLE {self.name} (id BIGINT PRIMARY KEY, {columns})
            WITH ('connector' = 'rtdw', {options});"""

    def update(self) -> None:
        with Path(f"dimension/{self.name}.jsonl").open("a") as file:
            for number in random.sample(range(self.rows), self.changes):
                first = {
                    name: number * self.factor(name) % count for name, count in self.counts.items()
                }
                old = self.changed.get(number, first)
                column = random.choice(list(self.counts))
                new = self.changed[number] = old | {column: (old[column] + 1) % self.counts[column]}
                for op, row in (("-U", old), ("+U", new)):
                    file.write(json.dumps({"_op": op, "id": number} | row) + "\n")


# Three tables have a row for each item. The smaller a table, the more items a change to it reaches.
SPUS, SHOPS, BRANDS, CATEGORIES = ITEMS // 4, ITEMS // 20, ITEMS // 100, ITEMS // 1000
TABLES = [
    Table(
        "item", ITEMS, {"spu": SPUS, "shop": SHOPS, "brand": BRANDS, "category": CATEGORIES}, 200
    ),
    Table("price", ITEMS, {"cents": 10**6}, 250),
    Table("stock", ITEMS, {"units": 10**4}, 250),
    Table("rating", ITEMS, {"stars": 50}, 200),
    Table("spu", SPUS, {"model": 10**5}, 60),
    Table("shop", SHOPS, {"seller": SHOPS // 2, "grade": 10}, 20),
    Table("seller", SHOPS // 2, {"credit": 1000}, 10),
    Table("license", SHOPS, {"expiry": 3650}, 6),
    Table("brand", BRANDS, {"country": 200}, 3),
    Table("category", CATEGORIES, {"parent": 100}, 1),
]
COLUMNS = "id, cents, units, stars, model, grade, credit, expiry, country, parent"
QUERY = f"""SELECT item.{COLUMNS} FROM item
    LEFT JOIN price ON price.id = item.id
    LEFT JOIN stock ON stock.id = item.id
    LEFT JOIN rating ON rating.id = item.id
    LEFT JOIN spu ON spu.id = item.spu
    LEFT JOIN shop ON shop.id = item.shop
    LEFT JOIN seller ON seller.id = shop.seller
    LEFT JOIN license ON license.id = item.shop
    LEFT JOIN brand ON brand.id = item.brand
    LEFT JOIN category ON category.id = item.category"""


def update_all() -> None:
    for table in TABLES:
        table.update()


def require_right_rows() -> None:
    """DuckDB joins the tables as they are now, and sums the stream's changes."""

    def current(table: Table) -> str:
        changed = [{"id": number} | row for number, row in table.changed.items()]
        path = Path(f"dimension/{table.name}-changed.json")
        path.write_text(json.dumps(changed))
        return f"""{table.name} AS (FROM '{path}' UNION ALL
            FROM ({table.values()}) WHERE id NOT IN (SELECT id FROM '{path}'))"""

    digest = f"hash({COLUMNS.replace(',', '::BIGINT,')}::BIGINT)::HUGEINT"
    tables = ", ".join(map(current, TABLES))
    theirs = ask(f"WITH {tables} SELECT count(*), sum({digest}) FROM ({QUERY})")
    ours = ask(
        f"""SELECT sum(sign), sum(sign * {digest}) FROM (SELECT *, if(_op[1] = '+', 1, -1) AS sign
        FROM read_json('warehouse/streams/view/*.jsonl'))"""
    )
    require(ours == theirs, f"the count and checksum are {ours}, and DuckDB's {theirs}")


def dimension() -> None:
    settle("warehouse")
    Path("dimension").mkdir(exist_ok=True)
    for table in TABLES:
        ask(f"COPY ({table.values()}) TO 'dimension/{table.name}.jsonl' (FORMAT json)")
    Path("job.sql").write_text("\n".join([*(table.declaration() for table in TABLES), QUERY]))
    os.sync()
    random.seed(1)
    cost, _ = once(shlex.split(f"{JOB} {MEMORY}"))
    state_gb = sum(path.stat().st_size for path in Path("warehouse/jobs").rglob("*")) / 1e9
    what = f"The first load of {millions(ITEMS)} items, {MEMORY}; {state_gb:.1f} GB of state"
    print_row(what, cost, None, [])
    later_refreshes("1,000 changes over the ten tables", update_all, 2000)
    require_right_rows()
    settle("warehouse")
    settle("dimension")
