# shellcheck shell=bash
# Named pipes and Unix sockets carry data, and symbolic links keep any target up to 4095 bytes.

long=$(printf 'x/%.0s' $(seq 2047))y

work() {
  echo text >file
  ln -s file relative
  ln -s /no/such/place dangling
  ln -s loop loop
  mkfifo -m 600 pipe
  python3 - <<'PY'
import socket
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("socket"); server.listen()
client.connect("socket"); client.sendall(b"hello")
assert server.accept()[0].recv(9) == b"hello"
PY
  ln -s "$long" long
}

verify() {
  same "$(stat -c %F pipe socket relative | xargs)" 'fifo socket symbolic link'
  same "$(find . -mindepth 1 -printf '%P:%y\n' | sort | xargs)" 'dangling:l file:f long:l loop:l pipe:p relative:l socket:s'
  exec 3<>pipe
  echo through >&3
  read -r -t 2 line <&3
  exec 3>&-
  same "$line" through
  same "$(cat relative)" text
  same "$(readlink dangling)" /no/such/place
  refused 'Too many levels' cat loop
  same "$(readlink long)" "$long"
  same "$(stat -c %s relative long | xargs)" '4 4095'
}
