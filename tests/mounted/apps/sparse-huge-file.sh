# shellcheck shell=bash
# Holes take no space, and a 100 GiB file can be written at scattered offsets, as a torrent client does.

offsets='6000000 7 262143 262144 3000000' # In 16 KiB pieces; two of them straddle 4 GiB.
at_most() { used=$(du -k "$1" | cut -f1); if [ "$used" -gt "$2" ]; then echo "$1 takes $used KiB" >&2; exit 1; fi; }

work() {
  truncate -s 32M probe # Stop here, while it is cheap, if holes are stored as data.
  sync probe
  at_most probe 4096
  truncate -s 100G big
  for o in $offsets; do
    head -c 16K /dev/urandom >"$T/$o"
    dd if="$T/$o" of=big bs=16K seek="$o" conv=notrunc status=none
  done
}

verify() {
  same "$(stat -c %s big)" $((100 << 30))
  for o in $offsets; do dd if=big bs=16K skip="$o" count=1 status=none | cmp - "$T/$o"; done
  for o in 0 8 262145 6553599; do dd if=big bs=16K skip=$o count=1 status=none | cmp -n 16384 - /dev/zero; done
  at_most big 32768
}
