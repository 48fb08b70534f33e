#!/usr/bin/env python3
"""Times the same work on a cipherfs mount and on its peers', side by side.

Every step gets a fresh mount. One that writes is timed until the daemon has exited and the disk is
synced, so that putting work off gains nothing.
"""

import contextlib
import mmap
import os
import random
import shutil
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import Environment, Failed, Timings, shell
from workloads import OUTLIER, Group, Step, all_groups, everyday_groups


@dataclass(frozen=True)
class System:
    make: str
    mount: str = ""  # Stays in the foreground. Empty for the bare disk.


SYSTEMS = {
    "cipherfs": System('cipherfs init "$DATA"', 'cipherfs mount "$DATA" "$MOUNT" --foreground'),
    "gocryptfs": System(
        'gocryptfs -q -init -passfile "$PASSWORD" "$DATA"',
        'gocryptfs -q -fg -passfile "$PASSWORD" "$DATA" "$MOUNT"',
    ),
    "securefs": System(
        'securefs create --pass "$(cat "$PASSWORD")" "$DATA"',
        'securefs mount --pass "$(cat "$PASSWORD")" "$DATA" "$MOUNT"',
    ),
    "disk": System("true"),
}
PEERS = ["gocryptfs", "securefs"]


def set_page_cache(directory: str, cold: bool) -> None:
    for path in Path(directory).rglob("*"):
        if not path.is_file() or path.is_symlink():
            continue
        with path.open("rb", buffering=0) as file:
            if cold:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while not cold and file.read(1 << 20):
                pass


def warm_free_memory(mib: int) -> None:
    """A virtual machine may give free memory back, and then pay seconds to use it again."""
    mmap.mmap(-1, mib << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def peak_mib(process: int) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


class Runner:
    def __init__(self, environment: Environment, mib: int, cold: bool) -> None:
        self.environment = environment
        self.mib = mib
        self.cold = cold
        self.timings: Timings = {}
        self.peaks: dict[str, int] = {}
        self.failures: set[str] = set()

    def time(self, name: str, step: Step, warms_memory: bool = True) -> float:
        mount = SYSTEMS[name].mount
        directory = "MOUNT" if mount else "DATA"
        session = harness.mounted(mount, self.environment) if mount else contextlib.nullcontext(0)
        with session as daemon:
            if step.before:
                shell(step.before, self.environment, directory)
            if warms_memory:
                warm_free_memory(self.mib * (5 if self.cold else 3) // 2)
            start = time.monotonic()
            shell(step.command, self.environment, directory)
            end = time.monotonic()
            if daemon:
                self.peaks[name] = max(self.peaks.get(name, 0), peak_mib(daemon))
        shell('sync -f "$DATA"', self.environment)
        return (time.monotonic() if step.writes else end) - start

    def run_group(self, name: str, group: Group) -> None:
        os.mkdir(self.environment["DATA"])
        try:
            shell(SYSTEMS[name].make + ' && sync -f "$DATA"', self.environment)
            if group.contents:
                self.time(name, Step("contents", group.contents))
            for step in group.steps:
                self.run_step(name, step)
        finally:
            shutil.rmtree(self.environment["DATA"])

    def run_step(self, name: str, step: Step) -> None:
        rounds = self.timings.setdefault(step.name, {}).setdefault(name, [])
        try:
            set_page_cache(self.environment["DATA"], self.cold)
            seconds = self.time(name, step)
            if step.check:
                self.time(name, Step("check", step.check), warms_memory=False)
            rounds.append(round(seconds, 4))
        except Failed as failure:
            harness.note_failure(f"{step.name} on {name}", failure)
            self.failures.add(name)


def everyday_mean(timings: Timings) -> float | None:
    """Absent unless all of the everyday steps were compared."""
    steps = [step.name for group in everyday_groups(0).values() for step in group.steps]
    ratios = [
        harness.speed_up(timings.get(step, {}), "cipherfs", PEERS)
        for step in steps
        if step != OUTLIER
    ]
    return statistics.geometric_mean(filter(None, ratios)) if all(ratios) else None


def main() -> int:
    parser = harness.common_arguments(__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--groups", nargs="+", choices=all_groups(0), default=list(all_groups(0)))
    parser.add_argument("--cold", action="store_true", help="evict the ciphertext before each step")
    arguments = parser.parse_args()
    groups = [all_groups(arguments.mib)[name] for name in arguments.groups]
    with harness.workplace(arguments) as environment:
        runner = Runner(environment, arguments.mib, arguments.cold)
        for group in groups:
            shell(group.inputs, environment)
            for _ in range(arguments.rounds):
                for name in random.sample(arguments.systems, len(arguments.systems)):
                    runner.run_group(name, group)

    harness.report(runner.timings, arguments.systems, PEERS, arguments.json)
    if mean := everyday_mean(runner.timings):
        print(f"\nGeometric mean of the everyday steps, without {OUTLIER}: {mean:.2f}x")
    print("\nPeak MiB:", ", ".join(f"{name} {mib}" for name, mib in sorted(runner.peaks.items())))
    return int("cipherfs" in runner.failures)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failed as failure:
        sys.exit(f"the preparations failed: {failure}")
