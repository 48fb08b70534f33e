# shellcheck shell=bash
# Two processes commit to one SQLite database in WAL mode while a third reads, and no row is lost.

sql() { sqlite3 -bail -cmd '.timeout 30000' data.db "$@"; }
writer() {
  for i in $(seq 150); do
    echo "begin immediate; insert into t values($1, $i, randomblob(2000)); update total set n = n + 1; commit;"
  done | sql
}

work() {
  same "$(sql 'pragma journal_mode=wal')" wal
  sql 'create table t(who, i, body, primary key(who, i)); create table total(n); insert into total values(0)'
  writer 1 & one=$!
  writer 2 & two=$!
  for _ in $(seq 20); do same "$(sql 'select count(*) = (select n from total) from t')" 1; done
  wait $one
  wait $two
  same "$(sql 'select count(*) from t')" 300
  sql 'delete from t where i % 3 = 0; vacuum'
  sql .dump >"$T/dump"
}

verify() {
  same "$(sql 'pragma mmap_size=100000000; pragma integrity_check' | tail -n 1)" ok
  same "$(sql 'select count(*), (select n from total) from t')" '200|300'
  sql .dump | cmp - "$T/dump"
  same "$(ls -A)" data.db
}
