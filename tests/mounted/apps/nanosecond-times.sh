# shellcheck shell=bash
# Times keep nanoseconds, reach before 1970 and past 2038, and move only when they should.

precise='2021-03-04 05:06:07.123456789 +0000'
other='2019-01-02 03:04:05.987654321 +0000'
early='1960-01-01 00:00:00.500000000 +0000'
late='2200-01-01 00:00:00.000000001 +0000'

work() {
  mkdir dir
  for f in file early late written both; do echo x >$f; done
  ln -s file link
  touch -d "$precise" file dir written both
  touch -h -d "$other" link
  touch -a -d "$other" both
  touch -d "$early" early
  touch -d "$late" late
  cp -p file copy # Sets the time on a descriptor that has just been written to.
  changed=$(stat -c %.9Z file)
  sleep 0.05
  chmod 600 file
  test "$(stat -c %.9Z file | tr -d .)" -gt "${changed/./}"
  mv file renamed
  echo y >>written
  sync written
  stat -c %y written >"$T/written"
}

verify() {
  for f in renamed dir copy both; do same "$f $(stat -c %y $f)" "$f $precise"; done
  same "$(stat -c %y link)" "$other"
  same "$(stat -c %x both)" "$other"
  same "$(stat -c %y early)" "$early"
  same "$(stat -c %y late)" "$late"
  test written -nt renamed
  same "$(stat -c %y written)" "$(cat "$T/written")"
}
