"""The traffic domain's three scripts from the log to the mart, against DuckDB computing it once."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from batch import OURS, PARAM_MACRO, TEXT_MACRO, THEIRS, duckdb, duckdb_log
from engines import require_same_rows
from inputs import LINES, generate, millions
from measure import RUNS, Cost, once, print_row

SCRIPTS = Path(__file__).resolve().parents[2]
STEPS = ["ods-traffic", "dwd-traffic", "dm-traffic"]
ITEMS = "live/items/dt=2025-12-31/items.csv"


@contextmanager
def warehouse(log: str) -> Iterator[None]:
    """A new home for the scripts, with the items loaded."""
    shutil.rmtree("live", ignore_errors=True)
    Path(ITEMS).parent.mkdir(parents=True)
    generate(ITEMS, "items")
    Path(ITEMS).with_name("_SUCCESS").touch()
    paths = {"RTDW_HOME": "live/home", "RTDW_ITEMS": "live/items", "RTDW_ACCESS_LOG": log}
    os.environ.update({name: str(Path(path).resolve()) for name, path in paths.items()})
    once([str(SCRIPTS / "run.sh"), "nightly"])
    os.sync()
    yield
    del os.environ["RTDW_HOME"]


def run_scripts(log: str) -> Cost:
    with warehouse(log):
        cost, _ = once([str(SCRIPTS / "run.sh"), *STEPS])
        once(shlex.split(f"table-query table:dm_traffic --to {OURS}"))
    return cost


def traffic() -> None:
    log = generate(f"campaigns-{LINES}.log", f"traffic --rows {LINES} --campaigns 4")
    ours = min(run_scripts(log) for _ in range(RUNS))
    params = ", ".join(
        f"param(query, '&{name}=') AS {name}" for name in ("uid", "item_id", "channel")
    )
    peer = duckdb(
        f"""SELECT stat_date, path, channel, category, count(*) AS pv, count(DISTINCT uid) AS uv
        FROM (SELECT make_timestamp(epoch_us(time))::DATE AS stat_date,
            split_part(words[2], '?', 1) AS path, {params}
            FROM (SELECT *, '&' || split_part(words[2], '?', 2) AS query FROM {duckdb_log(log)}))
        LEFT JOIN (SELECT item_id::TEXT AS item_id, category FROM '{ITEMS}') USING (item_id)
        GROUP BY GROUPING SETS (stat_date, (stat_date, path), (stat_date, channel),
            (stat_date, category))""",
        macros=TEXT_MACRO + PARAM_MACRO,
    )
    require_same_rows(OURS, THEIRS, "stat_date, path, channel, category, pv, uv")
    shutil.rmtree("live")
    print_row(f"The three traffic scripts, {millions(LINES)} lines; DuckDB", ours, peer, [log])
