# shellcheck shell=bash
# Changing a file's content or owner clears its set-ID bits, unless root writes to it.

work() {
  for f in appended truncated allocated chowned untouched; do
    echo data >$f
    chmod 6755 $f
  done
  plain sh -c 'echo more >>appended'
  plain truncate -s 1 truncated
  plain fallocate -l 100 allocated
  chown "$(id -u)" chowned
  touch untouched
  if [ "$(id -u)" = 0 ]; then echo more >>untouched; fi
}

verify() {
  same "$(stat -c %a appended truncated allocated chowned untouched | xargs)" '755 755 755 755 6755'
}
