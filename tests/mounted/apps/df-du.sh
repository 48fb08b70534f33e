# shellcheck shell=bash
# df answers promptly with believable totals, and du matches what was written.

between() { if [ "$2" -lt "$3" ] || [ "$2" -gt "$4" ]; then echo "$1 is $2, outside $3..$4" >&2; exit 1; fi; }

work() {
  mkdir many
  seq -f many/%g 500 | xargs touch
  head -c 8M /dev/urandom >f
  head -c 8M /dev/urandom >deleted
  rm deleted
  sync f
}

verify() {
  figures=$(timeout 2 df -k --output=size,used,avail . | tail -n 1)
  read -r size used avail <<<"$figures"
  between size "$size" 16384 $((1 << 40))
  between used "$used" 8192 "$size"
  between available "$avail" 1 $((size - used + 2)) # df rounds each figure up.
  same "$(du -b f | cut -f1)" 8388608
  between 'du of the file' "$(du -k f | cut -f1)" 8192 9000
  between 'du of the tree' "$(du -sk . | cut -f1)" 8192 12000
}
