"""Prints a line of each Iceberg table's rows as DuckDB, pyiceberg and ClickHouse read them.

Usage: iceberg_readers.py FOLDER...
"""

import json
import sys
from importlib import import_module
from pathlib import Path

import chdb
import duckdb
from pyiceberg.table import StaticTable


def in_duckdb(folder):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "iceberg"):
        package = Path(import_module(f"duckdb_extension_{name}").__file__).parent
        connection.load_extension(str(next(package.rglob(f"{name}.duckdb_extension"))))
    return connection.execute("FROM iceberg_scan(?)", [str(folder)]).to_arrow_table().to_pylist()


def in_pyiceberg(folder):
    version = (folder / "metadata/version-hint.text").read_text()
    table = StaticTable.from_metadata(str(folder / f"metadata/v{version}.metadata.json"))
    return table.scan().to_arrow().to_pylist()


def in_clickhouse(folder):
    settings = "output_format_json_quote_64bit_integers = 0"
    query = f"SELECT * FROM icebergLocal('{folder}') SETTINGS {settings}"
    return [json.loads(line) for line in str(chdb.query(query, "JSONEachRow")).splitlines()]


for name in sys.argv[1:]:
    for read in (in_duckdb, in_pyiceberg, in_clickhouse):
        print(json.dumps(read(Path(name).resolve()), default=str))
