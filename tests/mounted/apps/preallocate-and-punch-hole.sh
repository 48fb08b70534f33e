# shellcheck shell=bash
# fallocate reserves space and punches holes that read as zeros, free space and are found by SEEK_HOLE.

work() {
  head -c 24M /dev/urandom >"$T/f"
  cp "$T/f" f
  for f in "$T/f" f; do
    fallocate -o 20M -l 6M "$f"
    fallocate --keep-size -o 26M -l 1M "$f"
    fallocate --punch-hole -o 1001 -l 5003 "$f"
    fallocate --punch-hole -o 4M -l 16M "$f"
  done
  sync f
}

verify() {
  same "$(stat -c %s f)" $((26 << 20))
  cmp "$T/f" f
  python3 - <<'PY'
import os
fd, M = os.open("f", os.O_RDONLY), 1 << 20
assert os.fstat(fd).st_blocks * 512 < 16 * M, "the hole freed no space"
hole = os.lseek(fd, M, os.SEEK_HOLE)
assert 4 * M <= hole <= 8 * M, hole
data = os.lseek(fd, hole, os.SEEK_DATA)
assert 16 * M <= data <= 20 * M, data
PY
}
