# shellcheck shell=bash
# User attributes can be set, replaced, listed and removed, and follow a file through a rename.

work() {
  python3 - <<'PY'
import errno, os
def refuses(code, call, *args):
    try: call(*args)
    except OSError as e: assert e.errno == code, e
    else: raise AssertionError(f"{call.__name__}{args} succeeded")
os.mkdir("d")
open("f", "w").close()
os.setxattr("f", "user.empty", b"")
os.setxattr("f", "user.bytes", b"first")
os.setxattr("f", "user.bytes", bytes(range(256)) * 8, os.XATTR_REPLACE)
os.setxattr("f", "user.gone", b"x", os.XATTR_CREATE)
os.removexattr("f", "user.gone")
os.setxattr("d", "user.tag", b"folder")
refuses(errno.EEXIST, os.setxattr, "f", "user.empty", b"x", os.XATTR_CREATE)
refuses(errno.ENODATA, os.setxattr, "f", "user.gone", b"x", os.XATTR_REPLACE)
refuses(errno.ENODATA, os.getxattr, "f", "user.gone")
refuses(errno.ENODATA, os.removexattr, "f", "user.gone")
os.rename("f", "d/g")
open("f", "w").close()
os.setxattr("d", "user." + "n" * 250, b"longest name")
PY
}

verify() {
  python3 - <<'PY'
import os
def attrs(p): return {k: os.getxattr(p, k) for k in os.listxattr(p) if k.startswith("user.")}
assert attrs("d/g") == {"user.empty": b"", "user.bytes": bytes(range(256)) * 8}, attrs("d/g").keys()
assert attrs("d") == {"user.tag": b"folder", "user." + "n" * 250: b"longest name"}, attrs("d")
assert attrs("f") == {}, attrs("f")
PY
}
