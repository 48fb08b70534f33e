# shellcheck shell=bash
# renameat2 refuses to overwrite with NOREPLACE and swaps files and directories with EXCHANGE.

work() {
  mkdir live staged
  echo 1 >live/version
  echo 2 >staged/version
  for f in a b c; do echo $f >$f; done
  python3 - <<'PY'
import ctypes, errno, os
libc, NOREPLACE, EXCHANGE = ctypes.CDLL(None, use_errno=True), 1, 2
def rename(old, new, flags, want="ok"):
    failed = libc.renameat2(-100, old.encode(), -100, new.encode(), flags)
    got = errno.errorcode[ctypes.get_errno()] if failed else "ok"
    assert got == want, f"{old} to {new} with flags {flags}: {got}, not {want}"
rename("a", "b", NOREPLACE, "EEXIST")
rename("c", "d", NOREPLACE)
rename("a", "missing", EXCHANGE, "ENOENT")
held = os.open("a", os.O_WRONLY | os.O_APPEND)
rename("a", "b", EXCHANGE)
os.write(held, b"more\n"); os.close(held)
rename("live", "staged", EXCHANGE)
rename("d", "staged", EXCHANGE)
PY
}

verify() {
  same "$(ls -Am)" 'a, b, d, live, staged'
  same "$(cat a b live/version d/version staged | xargs)" 'b a more 2 1 c'
}
