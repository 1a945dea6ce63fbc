"""What the tools allocate under a small --memory, and whether their answers stay the same."""

import filecmp
import json
import shlex
from pathlib import Path

from batch import OURS, THEIRS
from engines import ask, require, require_same_rows
from inputs import EVENTS, LINES, ROWS, events, items, millions
from large_state import JOB, purchases, write_job
from measure import once, print_row, settle
from views import table

HOME = "--home warehouse"
FACTS, FILES = 1_000_000, 30_000


def measure(what: str, line: str, memory: str, exit_code: int = 0) -> str:
    settle(None)
    cost, stdout = once(shlex.split(f"{line} --memory {memory}"), exit_code, splits_mapped=True)
    print_row(f"{what}, `--memory {memory}`", cost, None, [])
    return stdout


def written() -> int:
    return int(json.loads(Path("stats.json").read_text())["written"])


def hot_key() -> None:
    settle("warehouse")
    facts = f"SELECT 1 AS k, n AS id, 'value of row ' || n AS s FROM range({FACTS}) t(n)"
    ask(f"COPY ({facts}) TO 'facts.jsonl' (FORMAT json)")
    Path("names.jsonl").write_text("")
    Path("job.sql").write_text(
        table("a", "facts.jsonl", "k INT, id BIGINT, s STRING", "json")
        + table("b", "names.jsonl", "k INT, n STRING", "json")
        + "SELECT a.id, a.s, b.n FROM a LEFT JOIN b ON a.k = b.k"
    )
    measure(f"A join's first load, {millions(FACTS)} rows of one key", JOB, "128M")
    Path("names.jsonl").write_text('{"k":1,"n":"x"}\n')
    measure("One change that joins them all", f"{JOB} --stats stats.json", "128M")
    require(written() == 2 * FACTS, f"{written()} changes were written")


def many_files() -> None:
    settle("warehouse")
    Path("parts").mkdir(exist_ok=True)
    for number in range(FILES):
        Path(f"parts/part-{number}.jsonl").write_text(f'{{"id":{number}}}\n')
    line = f"stream-copy parts --job parts --to stream:parts {HOME} --stats stats.json"
    measure(f"`stream-copy --job` of {FILES:,} files", line, "64M")
    require(written() == FILES, f"{written()} records were written")
    measure("The same with nothing new", line, "64M")
    require(written() == 0, f"{written()} records were written again")
    settle("parts")


def file_tools() -> None:
    diff = f"dim-sync-diff {items(ROWS, 1)} --previous {items(ROWS, 0)} --key item_id"
    once(shlex.split(f"{diff} --to {THEIRS}"))
    measure(f"`dim-sync-diff` of {millions(ROWS)} rows", f"{diff} --to {OURS}", "64M")
    require(filecmp.cmp(OURS, THEIRS, shallow=False), "the diff")

    sides = f"--realtime {items(ROWS, 0, 'jsonl')} --offline {items(ROWS, 1)}"
    check = f"realtime-vs-offline-check {sides} --key item_id --json"
    report = measure(f"The check of {millions(ROWS)} rows", check, "64M", exit_code=1)
    require(report == once(shlex.split(check), 1)[1], "the check")

    settle("warehouse")
    count = f"uv-dedupe {events()} --user uid"
    once(shlex.split(f"{count} --to {THEIRS}"))
    job = f"{count} --job uv --to table:uv {HOME}"
    measure(f"`uv-dedupe --job` of {millions(EVENTS)} events", job, "64M")
    once(shlex.split(f"table-query table:uv {HOME} --to {OURS}"))
    require_same_rows(OURS, THEIRS, "stat_date, pv, uv")

    rows = items(LINES, 0, "jsonl")
    load = f"table-sync {rows} --key item_id --job items --to table:items {HOME}"
    measure(f"`table-sync --job` of {millions(LINES)} rows", load, "64M")
    sides = f"--realtime table:items --offline {rows} {HOME}"
    once(shlex.split(f"realtime-vs-offline-check {sides} --key item_id"))


def memory() -> None:
    settle("warehouse")
    write_job(purchases())
    measure("A view's first load, as above", JOB, "64M")
    hot_key()
    many_files()
    file_tools()
