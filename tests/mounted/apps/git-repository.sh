# shellcheck shell=bash
# A git repository can be copied in, committed to, merged, repacked and cloned, without root's power to ignore modes.

export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
g() { plain git -c user.name=t -c user.email=t@example.invalid -c gc.auto=0 -c maintenance.auto=false "$@"; }

work() {
  g init -q -b main "$T/origin"
  for i in $(seq 60); do mkdir -p "$T/origin/d$((i % 6))"; seq "$i" 900 >"$T/origin/d$((i % 6))/f$i"; done
  g -C "$T/origin" add .
  g -C "$T/origin" commit -qm first
  plain cp -a "$T/origin" repo
  g -C repo checkout -qb side
  g -C repo mv d1 moved
  printf '#!/bin/sh\n' >repo/run
  chmod +x repo/run
  ln -s d0/f6 repo/link
  g -C repo add .
  g -C repo commit -qm side
  g -C repo checkout -q main
  for i in 1 2 3 4 5; do echo "$i" >>repo/d0/f6; g -C repo commit -qam "edit $i"; done
  g -C repo merge -q --no-edit side
  echo unfinished >>repo/d2/f2
  g -C repo stash -q
  g -C repo gc -q --prune=now
  g clone -q repo clone
  g -C repo rev-parse HEAD >"$T/head"
}

verify() {
  for r in repo clone; do
    g -C $r fsck --full --strict --no-dangling
    same "$(g -C $r rev-parse HEAD)" "$(cat "$T/head")"
    same "$(g -C $r rev-list --count HEAD)" 8
    changes=$(g -C $r status --porcelain)
    same "$changes" ""
    same "$(stat -c %a $r/run)" 755
  done
  same "$(g -C repo show 'stash@{0}:d2/f2' | tail -n 1)" unfinished
  diff -r --no-dereference -x .git repo clone
}
