# shellcheck shell=bash
# A real tree and a file of several units compare equal, whole and in ranges across every kind of edge.

listing() { find "$1" -printf '%P %m %T@\n' | sort; }

work() {
  cp -a /usr/include/linux tree
  head -c $(((33 << 20) + 5)) /dev/urandom >"$T/large"
  cp "$T/large" large
  cp large copy # Shares extents.
  python3 - <<'PY'
import os
for path in ("copy", os.environ["T"] + "/copy"):
    if not os.path.exists(path): open(path, "wb").write(open("large", "rb").read())
    fd = os.open(path, os.O_RDWR)
    for i in range(400): os.pwrite(fd, b"patch %d" % i, i * 85003)  # A map of several pages.
    os.close(fd)
PY
}

verify() {
  diff -r /usr/include/linux tree
  same "$(listing tree)" "$(listing /usr/include/linux)"
  python3 - <<'PY'
import os
for name in ("large", "copy"):
    want = open(f"{os.environ['T']}/{name}", "rb").read()
    fd = os.open(name, os.O_RDONLY | os.O_DIRECT)
    for edge in [4096, 16384, 16 << 20, 32 << 20, len(want)] + [i * 85003 for i in range(1, 400)]:
        for size in (1, 2, 20000): assert os.pread(fd, size, edge - 1) == want[edge - 1:edge - 1 + size], edge
PY
  cmp "$T/large" large
  cmp "$T/copy" copy
}
