# shellcheck shell=bash
# Names are kept as exact bytes, work up to 255 bytes and in deep paths, and 256 bytes is refused.

names() {
  python3 - "$1" <<'PY'
import errno, os, sys
odd = [b"e\xcc\x81", b"\xc3\xa9", b"\xff\xfe", b"a\nb", b"\x01\x7f", b" ", b"-rf", b"...", b"end.", b"end ", b"Case",
       b"case", b'\\:*?"<>|', b"CON", "\U0001f511".encode(), "a\uff0fb".encode(), "a\u240ab".encode()]
long = [b"x" * n for n in (143, 144, 175, 176, 254, 255)] + ["\u8a9e".encode() * 85]
deep = b"/".join([b"deep"] + [b"d" * 120] * 30)
files = {b"odd/" + n for n in odd} | {b"long/" + n for n in long} | {deep + b"/f"}
if sys.argv[1] == "write":
    for path in sorted(files, key=len):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as f: f.write(path)
    os.mkdir(b"y" * 255)
    os.rename(b"y" * 255, b"z" * 255)
    os.rmdir(b"z" * 255)
found = {os.path.join(d, n)[2:] for d, _, ns in os.walk(b".") for n in ns}
assert found == files, [p[:30] for p in found ^ files]
for path in files:
    with open(path, "rb") as f: assert f.read() == path, path
try: os.mkdir(b"x" * 256)
except OSError as e: assert e.errno == errno.ENAMETOOLONG, e.strerror
else: raise AssertionError("a 256-byte name was accepted")
assert os.pathconf(".", "PC_NAME_MAX") == 255
PY
}
work() { names write; }
verify() { names check; }
