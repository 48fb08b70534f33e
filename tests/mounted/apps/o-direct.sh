# shellcheck shell=bash
# Reads and writes with O_DIRECT and O_SYNC work and agree with ordinary cached ones.

work() {
  head -c 8M /dev/urandom >"$T/f"
  head -c 12K /dev/urandom >"$T/patch"
  dd if="$T/f" of=f bs=1M oflag=direct status=none
  cmp "$T/f" f
  seek=3
  for flags in direct direct,dsync sync; do
    dd if="$T/patch" of=f bs=4K seek=$seek oflag=$flags conv=notrunc status=none
    dd if="$T/patch" of="$T/f" bs=4K seek=$seek conv=notrunc status=none
    cmp "$T/f" f
    seek=$((seek + 254))
  done
  printf 'ragged end' | tee -a "$T/f" >>f
}

verify() {
  dd if=f bs=64K iflag=direct status=none | cmp - "$T/f"
  cmp "$T/f" f
}
