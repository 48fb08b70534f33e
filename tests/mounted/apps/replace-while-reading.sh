# shellcheck shell=bash
# While a file is replaced by rename again and again, a reader always finds it, whole and never older.

work() {
  python3 - <<'PY'
import os, signal
def version(n): return bytes([n]) * (70001 + n)
def save(n):
    with open("config.new", "wb") as f:
        f.write(version(n)); f.flush(); os.fsync(f.fileno())
    os.rename("config.new", "config")
save(0)
reader = os.fork()
if reader == 0:
    signal.alarm(30)  # Ends a reader that is stuck on a stale version.
    seen = 0
    while seen < 120:
        with open("config", "rb") as f: data = f.read()
        assert data and data == version(data[0]), f"torn read of {len(data)} bytes"
        assert data[0] >= seen, "an older version came back"
        seen = data[0]
    os._exit(0)
try:
    for n in range(1, 121): save(n)
except OSError:
    os.kill(reader, 9)
    raise
assert os.waitpid(reader, 0)[1] == 0, "the reader failed"
PY
}

verify() {
  head -c 70121 /dev/zero | tr '\0' x | cmp - config # Byte 120 is an x.
  same "$(ls -A)" config
}
