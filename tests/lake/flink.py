"""A Flink session on the Paimon warehouse `lake`, which runs a request for each line of stdin.

A request is JSON: {"sql": [STATEMENT, ...], "streams": COUNT}. It is answered with a line that has
the last statement's rows. With "streams", that runs in streaming mode until it has given so many.
"""

import itertools
import json
import os
import sys
from pathlib import Path

from pyflink.common import Configuration
from pyflink.table import TableEnvironment

LAKE = Path("lake").resolve()
SETTINGS = {
    "parallelism.default": "1",
    "table.local-time-zone": "UTC",
    "table.exec.sink.upsert-materialize": "NONE",
    "table.exec.sink.require-on-conflict": "false",
    "restart-strategy.type": "none",
    "rest.address": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
}


def session(mode):
    config = Configuration()
    for key, value in (SETTINGS | {"execution.runtime-mode": mode}).items():
        config.set_string(key, value)
    env = TableEnvironment.create(config)
    place = f"'warehouse' = '{LAKE.as_uri()}', 'cache-enabled' = 'false'"
    env.execute_sql(f"CREATE CATALOG lake WITH ('type' = 'paimon', {place})")
    env.execute_sql(
        f"CREATE CATALOG ice WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', {place})"
    )
    env.use_catalog("lake")
    return env


def answer(request):
    count = request.get("streams")
    env = session("batch" if count is None else "streaming")
    *earlier, last = request["sql"]
    for statement in earlier:
        env.execute_sql(statement).wait()
    result = env.execute_sql(last)
    names = result.get_resolved_schema().get_column_names()
    rows = result.collect()
    answered = [
        {"_op": str(row.get_row_kind()), **dict(zip(names, row, strict=True))}
        for row in itertools.islice(rows, count)
    ]
    if count is not None:
        rows.close()
    return answered


def main():
    os.environ["HADOOP_CLASSPATH"] = ":".join(map(str, Path(sys.argv[1]).glob("*.jar")))
    os.environ["JVM_ARGS"] = (
        "-Xmx1200m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Duser.timezone=UTC"
    )
    # PyFlink hangs once its JVM has filled a pipe with warnings.
    Path("log4j.properties").write_text("rootLogger.level = OFF\n")
    os.environ["LOG4J_PROPERTIES"] = str(Path("log4j.properties").resolve())
    for line in sys.stdin:
        print("rows", json.dumps(answer(json.loads(line)), default=str), flush=True)


if __name__ == "__main__":
    main()
