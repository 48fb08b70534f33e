# shellcheck shell=bash
# New files take a directory's default ACL in place of the umask, and chmod moves the mask.

acl() { getfacl -cnpE "$1" | xargs; }

work() {
  mkdir d
  setfacl -d -m u:12345:rwx,o::- d
  (umask 077; touch d/file d/masked; mkdir d/child)
  chmod 640 d/masked
  touch simple
  setfacl --set u::rw,g::-,o::r simple
}

verify() {
  same "$(acl d/file)" 'user::rw- user:12345:rwx group::r-x mask::rw- other::---'
  same "$(acl d/masked)" 'user::rw- user:12345:rwx group::r-x mask::r-- other::---'
  same "$(getfacl -cnpd d/child)" "$(getfacl -cnpd d)"
  same "$(stat -c %a d/file d/child simple | xargs)" '660 770 604'
  attributes=$(getfattr -m - simple)
  same "$attributes" ''
}
