# shellcheck shell=bash
# Saves by vim, sed -i and copy-then-replace keep content and mode, and leave no stray files.

work() {
  echo 0 >note
  chmod 600 note
  for copy in yes no; do
    vim -u NONE -i NONE -es -c "set nocp fsync writebackup backupskip= backupcopy=$copy" -c "\$put ='$copy'" -c wq note
  done
  sed -i s/0/zero/ note
  head -c 70001 /dev/urandom | tee "$T/new" >wallet
  for i in $(seq 20); do
    mv "$T/new" "$T/old"
    head -c $((70001 + i)) /dev/urandom >"$T/new"
    cp wallet wallet.old
    cp "$T/new" wallet.new
    sync wallet.new
    mv wallet.new wallet
    sync .
    cmp "$T/new" wallet
    cmp "$T/old" wallet.old
  done
}

verify() {
  same "$(cat note)" $'zero\nyes\nno'
  cmp "$T/new" wallet
  cmp "$T/old" wallet.old
  same "$(ls -Am)" 'note, wallet, wallet.old'
  same "$(stat -c %a note)" 600
}
