# shellcheck shell=bash
# A listing in progress sees every entry that stays, once, while others come and go; inode numbers last.

work() {
  python3 - <<'PY'
import os
os.mkdir("d")
kept = {f"{i:05}-kept" for i in range(3000)}
for name in kept | {f"{i:05}-gone" for i in range(3000)}: open("d/" + name, "w").close()
seen = []
for entry in os.scandir("d"):
    seen.append(entry.name)
    if entry.name.endswith("gone"):
        os.unlink(entry.path)
        open(f"d/{len(seen) * 7 % 3000:05}-new{len(seen)}", "w").close()
assert len(seen) == len(set(seen)) and kept <= set(seen)
assert not [name for name in os.listdir("d") if name.endswith("gone")]
PY
  find . -printf '%i %p\n' | sort >"$T/inodes"
}

verify() {
  find . -printf '%i %p\n' | sort | cmp - "$T/inodes"
  duplicates=$(cut -d' ' -f1 "$T/inodes" | uniq -d)
  same "$duplicates" ''
}
