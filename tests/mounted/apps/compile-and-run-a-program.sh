# shellcheck shell=bash
# A parallel build makes a program and library that run from the mount, and make rebuilds only what changed.

work() {
  for i in 1 2 3 4; do echo "int f$i(void) { return $i; }" >f$i.c; done
  cat >main.c <<'C'
#include <stdio.h>
int f1(void), f2(void), f3(void), f4(void);
int main(void) { printf("%d\n", f1() + f2() + f3() + f4()); }
C
  cat >Makefile <<'M'
.RECIPEPREFIX = >
CFLAGS = -fPIC
app: main.o libs.a libd.so
> gcc -o $@ main.o libs.a -L. -ld -Wl,-rpath,'$$ORIGIN'
libs.a: f1.o f2.o
> ar rcs $@ $^
libd.so: f3.o f4.o
> gcc -shared -o $@ $^
M
  make -s -j4 CC=gcc
  same "$(./app)" 10
  untouched=$(stat -c %y f1.o)
  sleep 0.05
  echo 'int f4(void) { return 40; }' >f4.c
  make -s -j4 CC=gcc
  same "$(stat -c %y f1.o)" "$untouched"
  strip app
}

verify() {
  same "$(./app)" 46
  make -q
}
