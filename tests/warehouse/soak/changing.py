"""Sources whose shape keeps changing, and what DuckDB computes from them in one go."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlparse

import duckdb
import pymysql

FIRST_DAY = datetime(2026, 3, 1, tzinfo=UTC)
SERVER = os.environ["RTDW_TEST_MYSQL"].removesuffix("/test")


def day_text(day):
    return f"{FIRST_DAY + timedelta(days=day):%F}"


class Shards:
    """Orders, spread over tables that are altered one after another, dropped and added."""

    def __init__(self, name, rng):
        url = urlparse(SERVER)
        self.db = pymysql.connect(host=url.hostname, port=url.port, user="root", autocommit=True)
        self.rng, self.next_id, self.made, self.extra = rng, 0, 3, None
        self.tables = [f"orders_{number}" for number in range(self.made)]
        self.sql(f"CREATE DATABASE {name}")
        self.sql(f"USE {name}")
        for table in self.tables:
            self.sql(f"CREATE TABLE {table} (id INT PRIMARY KEY, dt DATE, region INT, amount INT)")

    def sql(self, statement):
        with self.db.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall()

    def trade(self, day):
        for table in self.tables:
            for _ in range(6):
                self.next_id += 1
                values = self.next_id, day_text(day), self.rng.randrange(3), self.rng.randrange(90)
                self.sql(f"INSERT INTO {table} (id, dt, region, amount) VALUES {values}")
            self.sql(f"UPDATE {table} SET amount = amount + 1 WHERE id % 17 = {day % 17}")
            self.sql(f"DELETE FROM {table} WHERE id % 97 = {self.rng.randrange(97)}")

    def alter(self, day, meanwhile):
        """`meanwhile` is called while only some of the shards have the change."""
        old, self.extra = self.extra, f"extra_{day}"
        if old is None:
            change = f"ADD {self.extra} INT NOT NULL DEFAULT {day} AFTER id"
        else:
            changes = [
                f"RENAME COLUMN {old} TO {self.extra}",
                f"DROP {old}, ADD {self.extra} VARCHAR(9) DEFAULT 'x'",
                f"DROP {old}, ADD {self.extra} INT, MODIFY amount DECIMAL({10 + day}, 0)",
            ]
            change = self.rng.choice(changes)
        for table in self.tables:
            self.sql(f"ALTER TABLE {table} {change}")
            if table == self.tables[0]:
                meanwhile()

    def replace_one(self):
        self.tables.append(f"orders_{self.made}")
        self.made += 1
        self.sql(f"CREATE TABLE {self.tables[-1]} LIKE {self.tables[0]}")
        self.sql(f"DROP TABLE {self.tables.pop(self.rng.randrange(3))}")

    def rows(self):
        parts = (f"SELECT id, dt, region, CAST(amount AS SIGNED) FROM {t}" for t in self.tables)
        return self.sql(" UNION ALL ".join(parts))


class Clicks:
    """Two months in offline files, and a live log that begins three days before they end."""

    def __init__(self, rng):
        self.rng, self.count = rng, 0
        Path("hive").mkdir()
        for day in range(-60, 0):
            lines = self.lines(day)
            Path(f"hive/{day_text(day)}.jsonl").write_text(lines)
            self.append("all.jsonl", lines)
            if day >= -3:
                self.append("live.jsonl", lines)

    def append(self, path, lines):
        with open(path, "a") as file:
            file.write(lines)

    def lines(self, day):
        """Some belong to the day before, and come late."""
        lines = ""
        for _ in range(40):
            self.count += 1
            time = FIRST_DAY + timedelta(days=day, minutes=self.rng.randrange(-200, 1440))
            click = {"id": self.count, "nginx_ts": int(time.timestamp() * 1000)}
            click |= {"uid": self.rng.randrange(30), "is_bot": int(self.rng.random() < 0.2)}
            lines += json.dumps(click) + "\n"
        return lines

    def add(self, day):
        lines = self.lines(day)
        self.append("all.jsonl", lines)
        self.append("live.jsonl", lines)


def recompute(shards, metrics):
    """Each mart's columns and rows, with every value as text."""
    db = duckdb.connect()
    db.execute("CREATE TABLE orders (id INT, dt DATE, region INT, amount INT)")
    db.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", shards.rows())
    columns = ", ".join(f"{call} AS {name}" for name, call in metrics.items())
    queries = {
        "mirror": "SELECT id, region, amount FROM orders",
        "sales": f"SELECT dt, region, {columns} FROM orders GROUP BY ALL",
        "traffic": """SELECT epoch_ms(nginx_ts)::DATE AS stat_date, count(*) AS pv,
            count(DISTINCT uid) AS uv FROM 'all.jsonl' WHERE is_bot = 0 GROUP BY ALL""",
    }
    marts = {}
    for name, query in queries.items():
        result = db.sql(query)
        marts[name] = result.columns, [[str(value) for value in row] for row in result.fetchall()]
    return marts
