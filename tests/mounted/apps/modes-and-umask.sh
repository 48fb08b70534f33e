# shellcheck shell=bash
# Modes follow umask and chmod and are enforced, yet a file created read-only can still be written by its creator.

work() {
  (umask 077; echo key >private; mkdir private.d)
  (umask 002; echo doc >shared; mkdir shared.d)
  plain python3 - <<'PY'
import os
fd = os.open("readonly", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
os.write(fd, b"written twice"); os.ftruncate(fd, 7); os.close(fd)
PY
  echo hidden >closed
  chmod 000 closed
  mkdir sticky group
  chmod 1777 sticky
  chmod 2775 group
  mkdir group/child
}

verify() {
  same "$(stat -c %a private private.d shared shared.d readonly closed sticky group | xargs)" '600 700 664 775 444 0 1777 2775'
  same "$(cat readonly)" written
  refused 'Permission denied' plain cat closed
  refused 'Permission denied' plain truncate -s 0 readonly
  same "$(stat -c %a group/child)" 2755
}
