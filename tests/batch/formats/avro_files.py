"""Writes Avro files with fastavro, or compares ours.avro with what it wrote."""

import json
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from uuid import UUID

NODE = {
    "type": "record",
    "name": "node",
    "fields": [{"name": "value", "type": "int"}, {"name": "next", "type": ["null", "node"]}],
}
DECIMAL = {"logicalType": "decimal", "precision": 6, "scale": 2}
COLUMNS = {
    "suit": ({"type": "enum", "name": "suit", "symbols": ["SPADES", "HEARTS"]}, "HEARTS"),
    "id": ({"type": "string", "logicalType": "uuid"}, UUID(int=255)),
    "price": ({"type": "fixed", "name": "price", "size": 5, **DECIMAL}, Decimal("-1.25")),
    "wide": (
        {"type": "bytes", **DECIMAL, "precision": 50, "scale": 1},
        Decimal("12345678901234567890123456789012345678901.5"),
    ),
    "day": ({"type": "int", "logicalType": "date"}, date(1, 1, 1)),
    "clock": ({"type": "long", "logicalType": "time-micros"}, time(23, 59, 59, 1)),
    "at": (
        {"type": "long", "logicalType": "timestamp-millis"},
        datetime(2026, 12, 25, 5, 0, 0, 500000, UTC),
    ),
    "local": (
        {"type": "long", "logicalType": "local-timestamp-micros"},
        datetime.fromisoformat("2026-12-25 13:00"),
    ),
    "ratio": (["float", "null"], float("nan")),
    "bytes": ("bytes", b"\x00\xff"),
    "any": (
        ["null", "string", {"type": "map", "values": {"type": "array", "items": "long"}}],
        {"k": [1, -1]},
    ),
    "next": (NODE, {"value": 1, "next": {"value": 2, "next": None}}),
}


def main(action: str) -> None:
    fastavro = import_module("fastavro")
    fields = [{"name": name, "type": column[0]} for name, column in COLUMNS.items()]
    schema = {"type": "record", "name": "row", "namespace": "shop", "fields": fields}
    rows = [{name: column[1] for name, column in COLUMNS.items()}] * 500
    if action == "write":
        Path("schema.avsc").write_text(json.dumps(schema))
        for codec in ["null", "deflate", "bzip2"]:
            with Path(f"{codec}.avro").open("wb") as file:
                fastavro.writer(file, schema, rows, codec=codec, sync_interval=1000)
        return
    with Path("ours.avro").open("rb") as file:
        print(sum(repr(row) == repr(rows[0]) for row in fastavro.reader(file)), "alike")


if __name__ == "__main__":
    main(sys.argv[1])
