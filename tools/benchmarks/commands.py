#!/usr/bin/env python3
"""Times cipherfs's commands on a locked vault and a mounted one, the library's calls, and restic.

A command's time includes starting and, unless the vault is mounted, unlocking and closing. A call's
time is that of the call alone.
"""

import contextlib
import random
import sys
import time
from dataclasses import dataclass

import harness
from harness import Environment, Failed, Timings, shell

INTERFACES = ["locked", "mounted", "library", "restic"]
VERSIONS = 200


@dataclass(frozen=True)
class Step:
    """An empty `call` or `restic` means that there is no such thing. Only those three are timed."""

    name: str
    command: str
    call: str = ""
    restic: str = ""
    before: str = ""
    call_before: str = ""
    restic_before: str = ""
    check: str = ""


STEPS = [
    Step("put 4 KiB", "put data small small", "put small small", "backup small"),
    Step("get 4 KiB", "get data small >out", "get small", "dump latest small >out", check="small"),
    Step("put the large file", "put data large large", "put large large", "backup large"),
    Step("get it", "get data large >/dev/null", "get large", "dump latest large >/dev/null"),
    Step("get 4 KiB of it", "get data large --range 1M:4K >/dev/null", "get-range large"),
    Step("put the tree", "put data tree tree", restic="backup tree"),
    Step("get it back", "get data tree out", restic="restore latest:tree -t out", check="tree"),
    Step("ls its top", "ls data tree >/dev/null", "ls tree", "ls latest /tree >/dev/null"),
    Step("ls all of it", "ls data --prefix tree/ >out", "ls-prefix tree/", "ls -l latest >out"),
    Step(
        f"history of {VERSIONS} versions",
        "history data note >/dev/null",
        "history note",
        before=f"""
          if ! mountpoint -q mount; then
            cipherfs mount data mount && trap 'cipherfs unmount mount' EXIT
          fi
          for n in {{1..{VERSIONS}}}; do echo $n >mount/note; done""",
    ),
    Step("check", "check data", "check", "check"),
    Step("check --read-data", "check data --read-data", "check-data", "check --read-data"),
    Step(
        "gc of half the tree",
        "gc data",
        "gc",
        "prune --max-unused 0",
        before="cipherfs put data tree edited && cipherfs retire data --keep-last 1",
        restic_before="restic backup edited && restic forget --unsafe-allow-remove-all"
        ' --path "$WORK/tree"',
    ),
    Step(
        "sync to a directory",
        "store add data store && cipherfs sync data",
        "sync",
        '-r store copy --from-repo data --from-password-file "$PASSWORD"',
        call_before="cipherfs store add data store",
        restic_before="restic -r store init",
    ),
]


def inputs(mib: int) -> str:
    return f"""
      head -c 4K /dev/urandom >small
      head -c {mib}M /dev/urandom >large
      cp -a "$TREE" tree && cp -a tree edited
      find edited -type f -print0 | sed -nz '1~2p' | xargs -0 truncate -s +1"""


def time_step(interface: str, step: Step, environment: Environment) -> float | None:
    is_restic = interface == "restic"
    shell(step.restic_before if is_restic else step.before, environment)
    shell('rm -rf out && sync -f "$WORK"', environment)
    if interface == "library" and step.call:
        if step.call_before:
            shell(step.call_before, environment)
        return float(shell(f'library_call data "$PASSWORD" {step.call}', environment))
    if is_restic and not step.restic:
        return None
    start = time.monotonic()
    shell(f"restic {step.restic}" if is_restic else f"cipherfs {step.command}", environment)
    seconds = time.monotonic() - start
    if step.check:
        shell(f"diff -r --no-dereference {step.check} out", environment)
    return None if interface == "library" else seconds


def run_round(interface: str, environment: Environment, timings: Timings) -> None:
    shell("restic init" if interface == "restic" else "cipherfs init data", environment)
    with contextlib.ExitStack() as stack:
        if interface == "mounted":
            command = 'cipherfs mount "$DATA" "$MOUNT" --foreground'
            stack.enter_context(harness.mounted(command, environment))
        for step in STEPS:
            rounds = timings.setdefault(step.name, {}).setdefault(interface, [])
            if (seconds := time_step(interface, step, environment)) is not None:
                rounds.append(round(seconds, 4))
    shell("rm -rf data store", environment)


def main() -> None:
    parser = harness.common_arguments(__doc__)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    arguments = parser.parse_args()
    timings: Timings = {}
    with harness.workplace(arguments) as environment:
        environment["RESTIC_REPOSITORY"] = environment["DATA"]
        environment["RESTIC_PASSWORD_FILE"] = environment["PASSWORD"]
        shell(inputs(arguments.mib), environment)
        for _ in range(arguments.rounds):
            for interface in random.sample(arguments.interfaces, len(arguments.interfaces)):
                run_round(interface, environment, timings)
    harness.report(timings, arguments.interfaces, ["restic"], arguments.json)


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(f"a step failed: {failure}")
