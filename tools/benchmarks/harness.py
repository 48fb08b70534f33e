"""What mounts.py and commands.py share: a place to work, commands, mounts and the report."""

import argparse
import contextlib
import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

Environment = dict[str, str]
# The seconds of each round, by step and then by contender.
Timings = dict[str, dict[str, list[float]]]

COMMAND_SECONDS = 600
MOUNT_SECONDS = 60


class Failed(Exception):
    pass


def common_arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    build = Path(__file__).resolve().parents[2] / "build"
    parser.add_argument("--build", type=Path, default=build, help="Meson's build directory")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--mib", type=int, default=1024, help="the large file's size")
    parser.add_argument("--tree", type=Path, default=Path("/usr/include"), help="a real tree")
    parser.add_argument("--dir", help="where to work (default: the temporary directory)")
    parser.add_argument("--json", type=Path, help="also write every timing to this file")
    return parser


@contextlib.contextmanager
def workplace(arguments: argparse.Namespace) -> Iterator[Environment]:
    """For commands: $WORK, in which $DATA is for ciphertext, $MOUNT and $PASSWORD; and $TREE."""
    with tempfile.TemporaryDirectory(dir=arguments.dir) as made:
        work = Path(made).resolve()
        tools = arguments.build.resolve() / "tools"
        (work / "mount").mkdir()
        (work / "password").write_text("benchmark\n")
        yield {
            "PATH": f"{tools}:{tools / 'benchmarks'}:{os.environ['PATH']}",
            "HOME": str(work),
            "WORK": str(work),
            "DATA": str(work / "data"),
            "MOUNT": str(work / "mount"),
            "PASSWORD": str(work / "password"),
            "CIPHERFS_PASSWORD_FILE": str(work / "password"),
            "TREE": str(arguments.tree.resolve()),
        }


def shell(command: str, environment: Environment, directory: str = "WORK") -> str:
    """Runs in the directory that the named variable holds, and returns the output."""
    done = subprocess.run(
        ["timeout", "-k5", str(COMMAND_SECONDS), "bash", "-eo", "pipefail", "-c", command],
        env=environment,
        cwd=environment[directory],
        capture_output=True,
        text=True,
        errors="backslashreplace",
    )
    if done.returncode:
        raise Failed(f"exit code {done.returncode}: {(done.stderr or done.stdout)[-300:]!r}")
    return done.stdout


@contextlib.contextmanager
def mounted(command: str, environment: Environment) -> Iterator[int]:
    """Gives the daemon's process id, and waits in the end until it has exited."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["bash", "-c", f"exec {command}"], env=environment, stdout=quiet, stderr=quiet
    ) as daemon:
        deadline = time.monotonic() + MOUNT_SECONDS
        while not os.path.ismount(environment["MOUNT"]):
            if daemon.poll() is not None or time.monotonic() > deadline:
                daemon.kill()
                raise Failed("it did not mount")
            time.sleep(0.02)
        time.sleep(0.3)  # Some daemons hang on a request that comes while they start.
        try:
            yield daemon.pid
        finally:
            subprocess.run(["fusermount3", "-uz", environment["MOUNT"]], check=False)
            # Popen.wait polls if it has a timeout, which would add to the time measured.
            with open(os.pidfd_open(daemon.pid)) as ended:
                if not select.select([ended], [], [], COMMAND_SECONDS)[0]:
                    daemon.kill()
    if daemon.returncode:
        raise Failed(f"its daemon ended with code {daemon.returncode}")


def note_failure(what: str, failure: Failed) -> None:
    print(f"{what} failed: {failure}", file=sys.stderr)


def speed_up(by_contender: dict[str, list[float]], ours: str, peers: list[str]) -> float | None:
    """The fastest peer's median time over ours."""
    times = [statistics.median(by_contender[name]) for name in peers if by_contender.get(name)]
    if not times or not by_contender.get(ours):
        return None
    return min(times) / statistics.median(by_contender[ours])


def report(timings: Timings, columns: list[str], peers: list[str], file: Path | None) -> None:
    """Prints median seconds as a Markdown table. The first column is compared with the peers."""
    print("| Step |", " | ".join(columns), "| Speed-up |")
    print("| --- " * (len(columns) + 2) + "|")
    for step, by_contender in timings.items():
        rounds = [by_contender.get(name) for name in columns]
        cells = [f"{statistics.median(seconds):.3f}" if seconds else "" for seconds in rounds]
        ratio = speed_up(by_contender, columns[0], peers)
        print(f"| {step} |", " | ".join(cells), "|", f"{ratio:.2f}x" if ratio else "", "|")
    if file:
        file.write_text(json.dumps(timings, indent=1) + "\n")
