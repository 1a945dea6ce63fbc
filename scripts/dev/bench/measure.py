"""Times commands, and lays out the results."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# At ten times the size everything runs once, and the peers on the JVM are left out.
TENFOLD = "--tenfold" in sys.argv
TIMES, RUNS = (10, 1) if TENFOLD else (1, 3)


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_mb: float
    # Set where the pages of mapped files are told apart, and so are not in `peak_mb`.
    mapped_mb: float = 0

    def __str__(self) -> str:
        mapped = f" + {self.mapped_mb:,.0f} mapped" if self.mapped_mb else ""
        return f"{self.seconds:.3g} s, {self.peak_mb:,.0f} MB{mapped}"


def resident_mb(pid: int | str) -> tuple[float, float]:
    """What a process has allocated, and the pages of files that it has mapped."""
    status = Path(f"/proc/{pid}/status").read_text()
    allocated, mapped = re.findall(r"Rss(?:Anon|File):\s*(\d+)", status)
    return int(allocated) / 1024, int(mapped) / 1024


def watch_child(parent: subprocess.Popen[str], samples: list[tuple[float, float]]) -> None:
    while parent.returncode is None:
        with suppress(OSError, ValueError, IndexError):
            children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text()
            samples.append(resident_mb(children.split()[0]))
        time.sleep(0.01)


def once(
    argv: list[str], exit_code: int = 0, piped: str | None = None, splits_mapped: bool = TENFOLD
) -> tuple[Cost, str]:
    """Runs a command, to which `cat` may pipe a file. Returns its cost and its stdout."""
    samples: list[tuple[float, float]] = []
    with tempfile.NamedTemporaryFile("r") as peak:
        # A child of this script would inherit its peak memory.
        timed = ["/usr/bin/time", "--quiet", "-f", "%M", "-o", peak.name, *argv]
        if piped:
            timed = ["sh", "-c", 'cat "$0" | "$@"', piped, *timed]
        start = time.perf_counter()
        with subprocess.Popen(timed, stdout=subprocess.PIPE, text=True) as process:
            if splits_mapped and not piped:
                threading.Thread(target=watch_child, args=(process, samples)).start()
            stdout = process.communicate()[0]
        seconds = time.perf_counter() - start
        if process.returncode != exit_code:
            sys.exit(f"failed: {shlex.join(argv)}")
        if samples:
            return Cost(seconds, *map(max, zip(*samples, strict=True))), stdout
        return Cost(seconds, int(peak.read()) / 1024), stdout


def settle(output: str | None) -> None:
    """Keeps one run from paying for the last run's file or folder."""
    if output:
        subprocess.run(["rm", "-rf", output], check=True)
    os.sync()


def best(run: Callable[[], tuple[Cost, str]], output: str | None) -> tuple[Cost, str]:
    """The fastest of several runs that each write `output`."""
    results = []
    for _ in range(RUNS):
        settle(output)
        results.append(run())
    return min(results)


def command(
    line: str, output: str | None = None, exit_code: int = 0, piped: str | None = None
) -> tuple[Cost, str]:
    return best(lambda: once(shlex.split(line), exit_code, piped), output)


def print_header() -> None:
    print("| Job | rtdw | Peer | Ratio | `wc -l` |\n|---|---|---|---|---|", flush=True)


def print_row(job: str, ours: Cost, peer: Cost | None, inputs: list[str]) -> None:
    ratio = f"{peer.seconds / ours.seconds:.2f}×" if peer else ""
    floor = f"{command(shlex.join(['wc', '-l', *inputs]))[0].seconds:.2f} s" if inputs else ""
    print(f"| {' | '.join([job, str(ours), str(peer or ''), ratio, floor])} |", flush=True)
