"""The work that mounts.py times. Each group starts from an empty file system."""

from dataclasses import dataclass

# The geometric mean is of these groups' steps, less the copy, whose gain would drown the rest.
EVERYDAY_GROUPS = ["large", "small-writes", "tree"]
OUTLIER = "copy"


@dataclass(frozen=True)
class Step:
    """Commands run in the mount. Only `command` is timed; `check` gets a mount of its own."""

    name: str
    command: str
    writes: bool = False
    before: str = ""
    check: str = ""


@dataclass(frozen=True)
class Group:
    steps: list[Step]
    inputs: str = ""  # Runs once, in $WORK.
    contents: str = ""  # Fills each new file system.


ARCHIVE = '[ -e tree.tar ] || tar -cf tree.tar -C "$TREE" .'
REPOSITORY = """
  git config --global user.name benchmark
  git config --global user.email benchmark@invalid
  git config --global gc.auto 0
  cp -a "$TREE" source && cd source
  mkdir -p build.d
  for n in {1..60}; do
    printf '#include <stdio.h>\\nint f%d(void) { return puts(""); }\\n' $n >build.d/$n.c
  done
  printf 'all.a: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n\\tar rc $@ $^\\n' >build.d/Makefile
  git init -qb main && git add -A && git commit -qm first
  git switch -qc edited
  find . -name .git -prune -o -type f -print0 | sed -nz '1~4p' | xargs -0 truncate -s +1
  git commit -qam second && git switch -q main && git gc -q
"""


def four_at_once(command: str) -> str:
    """$n tells them apart."""
    start = f"for n in 1 2 3 4; do ({command}) & all+=($!); done"
    return start + "; for one in ${all[@]}; do wait $one; done"


def same_as_tree(directory: str) -> str:
    return f'diff -rq --no-dereference "$TREE" {directory}'


def unpack(directory: str) -> str:
    return f'mkdir {directory} && tar -xf "$WORK/tree.tar" -C {directory} --no-same-owner'


def everyday_groups(mib: int) -> dict[str, Group]:
    big, small = f"big {mib}", f"small {mib // 8}"
    inserts = "seq 1000 | sed 's/.*/insert into t values(&, randomblob(300));/'"
    rows = "sqlite3 db 'select count(*) from t; pragma integrity_check' | xargs"
    large = [
        Step("write-1m", f"file_load write-1m {big}", writes=True),
        Step("read-1m", f"file_load read-1m {big}"),
        Step("range-4k", f"file_load range-4k {big} 20000"),
        Step("range-256k", f"file_load range-256k {big} 1500"),
        Step(OUTLIER, "cp big copy", writes=True, check="cmp big copy"),
        Step("overwrite-4k", f"file_load patch {big} 20000", writes=True),
        Step("read-patched", f"file_load read-1m {big} 20000"),
    ]
    small_writes = [
        Step("write-4k", f"file_load write-4k {small}", True, check=f"file_load read-1m {small}"),
        Step("fsync-4k", "file_load write-fsync log 8", True, check="file_load read-1m log 8"),
        Step(
            "sqlite",
            f"(echo 'create table t(k integer primary key, v);'; {inserts}) | sqlite3 -bail db",
            writes=True,
            check=f'[ "$({rows})" = "1000 ok" ]',
        ),
    ]
    tree = [
        Step("untar", unpack("t"), writes=True, check=same_as_tree("t")),
        Step("stat-tree", "find t -printf '%s %T@\\n' >/dev/null"),
        Step("read-tree", "tar -cf - t | cat >/dev/null"),
        Step("remove-tree", "rm -rf t", writes=True, check="[ ! -e t ]"),
    ]
    return dict(zip(EVERYDAY_GROUPS, [Group(large), Group(small_writes), Group(tree, ARCHIVE)]))


def wider_groups(mib: int) -> dict[str, Group]:
    big, part = f"big {mib}", f"part$n {mib // 4}"
    readers = [
        Step("read-4k", f"file_load read-4k {big}"),
        Step("read-mapped", f"file_load read-mapped {big}"),
        Step("read-direct", f"file_load read-direct {big}"),
        Step("read-again", f"file_load read-1m {big}", before=f"file_load read-1m {big}"),
        Step("seek-and-play", f"file_load seek {big} 100"),
    ]
    parallel = [
        Step("4-writers", four_at_once(f"file_load write-1m {part}"), writes=True),
        Step("4-readers", four_at_once(f"file_load read-1m {part}")),
        Step("4-range-4k", four_at_once(f"file_load range-4k {part} 8000")),
        Step("4-fsync-4k", four_at_once("file_load write-fsync log$n 4"), writes=True),
        Step("4-untar", four_at_once(unpack("t$n")), writes=True, check=same_as_tree("t4")),
        Step("4-read-tree", four_at_once("tar -cf - t$n | cat >/dev/null")),
    ]
    is_clean = "git -C r diff --quiet HEAD"
    developer = [
        Step("git-clone", 'git clone -q --no-hardlinks "$WORK/source" r', writes=True),
        Step("git-status", "git -C r status"),
        Step("build", 'make -sj"$(nproc)" -C r/build.d CFLAGS=-I..', writes=True),
        Step("git-checkout", "git -C r switch -q edited", writes=True, check=is_clean),
        Step("rsync-copy", 'rsync -a "$TREE/" s', writes=True, check=same_as_tree("s")),
        Step("rsync-unchanged", 'rsync -a "$TREE/" s'),
    ]
    return {
        "readers": Group(readers, contents=f"file_load write-1m {big}"),
        "parallel": Group(parallel, ARCHIVE),
        "developer": Group(developer, REPOSITORY),
    }


def all_groups(mib: int) -> dict[str, Group]:
    return everyday_groups(mib) | wider_groups(mib)
