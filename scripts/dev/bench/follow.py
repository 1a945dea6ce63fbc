"""How long a line takes from the log to its mart, through the scripts with --follow."""

import bisect
import json
import shutil
import subprocess
import threading
import time
from itertools import islice
from pathlib import Path

from engines import require
from inputs import generate
from measure import once, resident_mb
from traffic import SCRIPTS, STEPS, warehouse

SECONDS, BLOCKS_A_SECOND, BLOCK_LINES = 60, 100, 1000
USERS = 200_000


def page_views() -> int:
    _, row = once(["table-query", "table:dm_traffic", "--key", "stat_date"])
    return int(json.loads(row)["pv"])


def write_log(blocks: list[bytes], written: list[float]) -> None:
    start = time.perf_counter()
    with Path("live/access.log").open("ab", buffering=0) as log:
        for number in range(SECONDS * BLOCKS_A_SECOND):
            # A block counts from when it was due, so a writer that is held up hides nothing.
            written.append(start + number / BLOCKS_A_SECOND)
            time.sleep(max(0, written[-1] - time.perf_counter()))
            log.write(blocks[number + 1])


def blocks_of_log() -> list[bytes]:
    rows = (SECONDS * BLOCKS_A_SECOND + 1) * BLOCK_LINES
    source = generate(f"live-{rows}.log", f"traffic --rows {rows} --users {USERS} --campaigns 4")
    with Path(source).open("rb") as lines:
        return list(iter(lambda: b"".join(islice(lines, BLOCK_LINES)), b""))


def follow() -> None:
    blocks = blocks_of_log()
    with warehouse("live/access.log"):
        Path("live/access.log").write_bytes(blocks[0])
        once([str(SCRIPTS / "run.sh"), *STEPS])
        measure_delays(blocks)
    shutil.rmtree("live")


def measure_delays(blocks: list[bytes]) -> None:
    written: list[float] = []
    writer = threading.Thread(target=write_log, args=(blocks, written))
    flags = ["--follow", "--checkpoint-interval", "100ms"]
    jobs = [subprocess.Popen([SCRIPTS / f"{step}.sh", *flags]) for step in STEPS]
    total, seen, memory = SECONDS * BLOCKS_A_SECOND, [(0, 0.0)], []
    try:
        writer.start()
        while seen[-1][0] < total:
            require(all(job.poll() is None for job in jobs), "a follower has ended")
            seen.append((page_views() // BLOCK_LINES - 1, time.perf_counter()))
            memory.append(sum(resident_mb(job.pid)[0] for job in jobs))
            time.sleep(0.02)
        require(page_views() == (total + 1) * BLOCK_LINES, "the page views")
    finally:
        for job in jobs:
            job.terminate()
            job.wait()
    writer.join()

    arrivals = (seen[bisect.bisect_left(seen, (number + 1, 0))][1] for number in range(total))
    delays = sorted(arrival - due for arrival, due in zip(arrivals, written, strict=True))
    p50, p99, worst = (delays[int(share * (total - 1))] for share in (0.5, 0.99, 1))
    quarter = len(memory) // 4
    peaks = ", ".join(f"{max(memory[at * quarter :][:quarter]):.0f}" for at in range(4))
    print(
        f"| Log to mart at {BLOCKS_A_SECOND * BLOCK_LINES:,} lines/s for {SECONDS} s "
        f"| median {p50:.2f} s, p99 {p99:.2f} s, worst {worst:.2f} s; {peaks} MB by quarter | | | |"
    )
