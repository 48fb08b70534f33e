# shellcheck shell=bash
# Writes through a shared mapping agree with read and write, cross processes, and persist even after close.

work() {
  python3 - <<'PY'
import ctypes, mmap, os, random
rng, size = random.Random(1), (3 << 20) + 123
model = bytearray(size)
fd = os.open("f", os.O_RDWR | os.O_CREAT, 0o644)
os.ftruncate(fd, size)
view = mmap.mmap(fd, size)
for i in range(300):
    at, data = rng.randrange(size - 9000), rng.randbytes(rng.randrange(1, 9000))
    end = at + len(data)
    model[at:end] = data
    if i % 2:
        view[at:end] = data
        assert os.pread(fd, len(data), at) == data, "read misses a mapped write"
    else:
        os.pwrite(fd, data, at)
        assert view[at:end] == data, "the mapping misses a write"
if os.fork() == 0:
    with open("f", "r+b") as f, mmap.mmap(f.fileno(), 0) as other: other[4090:4100] = b"from child"
    os._exit(0)
assert os.wait()[1] == 0
model[4090:4100] = b"from child"
assert view[:] == model
view.flush(); view.close()

libc = ctypes.CDLL(None)  # Python's own mmap would keep a descriptor open.
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t] + [ctypes.c_int] * 3 + [ctypes.c_long]
address = libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, fd, 0)
os.close(fd)
ctypes.memmove(address + size - 11, b"after close", 11)
model[-11:] = b"after close"
assert libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(size)) == 0
with open(os.environ["T"] + "/f", "wb") as f: f.write(model)
PY
}

verify() { cmp "$T/f" f; }
