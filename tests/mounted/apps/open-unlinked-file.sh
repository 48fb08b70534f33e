# shellcheck shell=bash
# A file that is deleted or replaced while open stays usable through its descriptor and leaves nothing behind.

work() {
  python3 - <<'PY'
import os
data = os.urandom(300001)
os.mkdir("d")
fd = os.open("d/scratch", os.O_RDWR | os.O_CREAT, 0o600)
os.write(fd, data)
os.unlink("d/scratch")
assert os.listdir("d") == [], os.listdir("d")
os.rmdir("d")
os.write(fd, data); os.fsync(fd)
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
assert os.pread(fd, 1 << 20, 0) == data * 2
os.ftruncate(fd, 5000)
s = os.fstat(fd)
assert (s.st_size, s.st_nlink) == (5000, 0), s

with open("config", "w") as f: f.write("old")
old = os.open("config", os.O_RDWR)
with open("next", "w") as f: f.write("new text")
os.rename("next", "config")
assert os.pread(old, 99, 0) == b"old"
os.pwrite(old, b"must not reach the new file", 0)
os.close(old)

os.fchmod(fd, 0o400)
assert os.fstat(fd).st_mode & 0o777 == 0o400
with open(f"/proc/self/fd/{fd}", "rb") as f: assert f.read() == data[:5000]
os.close(fd)
PY
}

verify() {
  same "$(ls -A)" config
  same "$(cat config)" 'new text'
}
