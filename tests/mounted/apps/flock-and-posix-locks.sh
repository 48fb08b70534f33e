# shellcheck shell=bash
# flock and byte-range locks exclude other processes, follow a rename, and protect a shared counter.

count() { for _ in $(seq 25); do (flock 9; n=$(cat counter); echo $((n + 1)) >counter) 9>>lock; done; }

work() {
  echo 0 >counter
  pids=()
  for _ in 1 2 3 4; do count & pids+=($!); done
  for p in "${pids[@]}"; do wait "$p"; done
  python3 - <<'PY'
import fcntl, os
X, S = fcntl.LOCK_EX | fcntl.LOCK_NB, fcntl.LOCK_SH | fcntl.LOCK_NB
def other_gets(path, lock, *args):
    if os.fork() == 0:
        try: lock(os.open(path, os.O_RDWR), *args)
        except BlockingIOError: os._exit(7)
        os._exit(0)
    return {0: True, 7: False}[os.waitstatus_to_exitcode(os.wait()[1])]
fd = os.open("a", os.O_RDWR | os.O_CREAT, 0o644)
os.write(fd, bytes(200)); os.fsync(fd)
fcntl.flock(fd, S)
assert other_gets("a", fcntl.flock, S)
assert not other_gets("a", fcntl.flock, X)
fcntl.lockf(fd, X, 100, 0)
assert not other_gets("a", fcntl.lockf, S, 10, 95)
assert other_gets("a", fcntl.lockf, X, 10, 100)
os.rename("a", "b")
assert not other_gets("b", fcntl.flock, X)
assert not other_gets("b", fcntl.lockf, X, 1, 0)
os.close(fd)
assert other_gets("b", fcntl.lockf, X, 1, 0)
PY
}

verify() {
  same "$(cat counter)" 100
  flock -w 2 b true
  flock -w 2 lock true
}
