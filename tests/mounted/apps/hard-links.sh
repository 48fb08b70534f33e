# shellcheck shell=bash
# Snapshots made with cp -al share one inode, count their links, and outlive the original name.

work() {
  mkdir day0
  for f in kept replaced removed; do echo "$f" >day0/$f; done
  cp -al day0 day1
  cp -al day0 day2
  same "$(stat -c %h day0/kept)" 3
  same "$(cat day0/kept)" kept
  echo more >>day2/kept
  same "$(cat day0/kept)" $'kept\nmore'
  chmod 600 day1/kept
  echo new >day0/next
  mv day0/next day0/replaced
  rm day0/removed day1/removed
  refused 'File exists' ln day0/kept day1/replaced
}

verify() {
  for d in day0 day1 day2; do
    same "$(stat -c '%i %h %a %s' $d/kept)" "$(stat -c %i day0/kept) 3 600 10"
    same "$(cat $d/kept)" $'kept\nmore'
  done
  same "$(cat day{0,1,2}/replaced day2/removed)" $'new\nreplaced\nreplaced\nremoved'
  same "$(stat -c %h day{0,1,2}/replaced day2/removed | xargs)" '1 2 2 1'
}
