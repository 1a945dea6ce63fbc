"""Runs a job on a local Flink, and prints its seconds and peak MB.

Usage: flink_sql.py JOB.sql PARALLELISM [JAR...]
"""

import re
import sys
from importlib import import_module
from pathlib import Path

SETTINGS = {
    "execution.checkpointing.interval": "10 s",
    "execution.checkpointing.dir": Path("checkpoints").resolve().as_uri(),
    "table.local-time-zone": "UTC",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1 s",
    "table.exec.mini-batch.size": "50000",
    "rest.address": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
}


def main(script: str, parallelism: str, *jars: str) -> None:
    config = import_module("pyflink.common").Configuration()
    for key, value in SETTINGS.items():
        config.set_string(key, value)
    config.set_string("parallelism.default", parallelism)
    if jars:
        config.set_string("pipeline.jars", ";".join(Path(jar).resolve().as_uri() for jar in jars))
    *tables, insert = Path(script).read_text().removesuffix(";\n").split(";\n")
    while tables and tables[0].startswith("SET "):
        config.set_string(*tables.pop(0).removeprefix("SET ").split("="))
    env = import_module("pyflink.table").TableEnvironment.create(config)
    for table in tables:
        env.execute_sql(table)
    result = env.execute_sql(insert).get_job_client().get_job_execution_result().result()
    java = import_module("pyflink.java_gateway").get_gateway().jvm.java
    status = java.nio.file.Files.readString(java.io.File("/proc/self/status").toPath())
    print(result.get_net_runtime() / 1000, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
