"""Runs jobs into every kind of output under seeded faults, and compares each output with a model.

It takes the binaries from PATH, and the servers from the variables of `scripts/dev/services.sh up`.
It kills those servers, so give it an instance that nothing else uses. The seed fixes the input and
the order of the faults. Where a fault lands also depends on timing.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import servers
from episode import Episode, Wrong
from plan import Plan, Tally
from sinks import SINKS


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--faults", type=int, default=300, help="at least so many, split among the sinks"
    )
    parser.add_argument(
        "--server-kills", type=int, default=1, help="how often each server is killed"
    )
    parser.add_argument(
        "--lanes", type=int, default=2, help="jobs that write to each server at once"
    )
    parser.add_argument("--sinks", nargs="+", choices=SINKS, default=list(SINKS))
    return parser.parse_args()


class Trial:
    def __init__(self, arguments, scratch):
        self.arguments = arguments
        self.scratch = scratch
        self.library = scratch / "syscalls.so"
        self.tally = Tally()
        self.share = -(-arguments.faults // len(arguments.sinks))
        self.failures = []
        self.kills_left = {
            name: arguments.server_kills for name in arguments.sinks if SINKS[name].server
        }

    def goes_on(self, name):
        if self.failures:
            return False
        return self.tally.faults_of(name) < self.share or self.kills_left.get(name, 0) > 0

    def run_lane(self, name, lane):
        seed = f"{self.arguments.seed} {name} {lane}"
        rng = random.Random(seed)
        plan = Plan(f"{seed} requests", name, self.tally)
        sink = SINKS[name](plan)
        while self.goes_on(name):
            folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.scratch))
            try:
                Episode(sink, plan, rng, folder, self.library).live()
                shutil.rmtree(folder)
            except Wrong as wrong:
                self.fail("\n".join([f"== {name}, in {folder}", *plan.story, str(wrong)]))

    def kill_server(self, name):
        """Spreads the kills evenly over the sink's other faults."""
        rng = random.Random(f"{self.arguments.seed} {name} kills")
        kills = self.arguments.server_kills
        for number in range(kills):
            due = self.share * (number + rng.random()) / kills
            while self.tally.faults_of(name) < due and not self.failures:
                time.sleep(0.05)
            if self.failures:
                return
            server = SINKS[name].server
            servers.kill_and_restart(server, rng.choice(servers.PROCESSES[server]))
            self.tally.add(self.tally.faults, (name, "server killed"))
            self.kills_left[name] -= 1

    def fail(self, message):
        self.failures.append(message)
        print(message, file=sys.stderr)

    def guarded(self, work, *arguments):
        """A thread that dies must end the others, which may be waiting for it."""
        try:
            work(*arguments)
        except Exception as error:
            self.fail(f"== {arguments}: {error!r}")
            raise

    def run(self):
        source = Path(__file__).with_name("syscalls.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self.library, source, "-ldl"], check=True)
        with ThreadPoolExecutor(max_workers=256) as pool:
            threads = []
            for name in self.arguments.sinks:
                lanes = 1
                if SINKS[name].server:
                    lanes = self.arguments.lanes
                    threads.append(pool.submit(self.guarded, self.kill_server, name))
                for lane in range(lanes):
                    threads.append(pool.submit(self.guarded, self.run_lane, name, lane))
        for thread in threads:
            thread.result()


def print_counts(tally, names):
    def row(title, cells):
        print(f"| {title} | {' | '.join(map(str, cells))} |")

    def counts(title, numbers):
        row(title, [*numbers, sum(numbers)])

    row("Fault", [*names, "All"])
    print("|---" * (len(names) + 2) + "|")
    for fault in sorted({fault for _, fault in tally.faults}):
        counts(fault.capitalize(), [tally.faults[name, fault] for name in names])
    counts("All faults", [tally.faults_of(name) for name in names])
    counts("Runs", [tally.runs[name] for name in names])
    counts("Outputs found right", [tally.comparisons[name] for name in names])


def main():
    arguments = parse_arguments()
    scratch = Path(tempfile.mkdtemp(prefix="rtdw-faults-")).resolve()
    trial = Trial(arguments, scratch)
    trial.run()
    print_counts(trial.tally, arguments.sinks)
    if trial.failures:
        sys.exit(f"{len(trial.failures)} jobs went wrong; their files are in {scratch}")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
