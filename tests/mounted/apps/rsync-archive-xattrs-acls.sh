# shellcheck shell=bash
# rsync -aAX copies a tree with attributes and ACLs, updates it, and then finds nothing left to do.

work() {
  mkdir -p "$T/s/shared" "$T/s/old"
  head -c 700001 /dev/urandom >"$T/s/big"
  for f in note old/gone shared/doc; do echo "$f" >"$T/s/$f"; done
  ln -s note "$T/s/link"
  chmod 640 "$T/s/note"
  setfattr -n user.binary -v 0x00ff00 "$T/s/note"
  setfattr -n user.tag -v blue "$T/s/shared"
  setfacl -m u:12345:r "$T/s/note"
  setfacl -d -m g:12345:rwx "$T/s/shared"
  rsync -aAX "$T/s/" copy/
  rm -r "$T/s/old"
  printf patch | dd of="$T/s/big" bs=1 seek=300000 conv=notrunc status=none
  setfattr -n user.tag -v red "$T/s/shared"
  rsync -aAXc --delete --inplace --no-whole-file "$T/s/" copy/
}

verify() {
  left=$(rsync -aAXcni --delete "$T/s/" copy/)
  same "$left" ""
  diff -r --no-dereference "$T/s" copy
  same "$(getfattr --only-values -n user.tag copy/shared)" red
  for f in note shared; do same "$(getfacl -cnp "copy/$f")" "$(getfacl -cnp "$T/s/$f")"; done
}
