# shellcheck shell=bash
# What the scripts in tools and .ci share. They call it from the repository's root.

fail() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# install_packages GROUP...: installs those of packages.txt that are missing.
install_packages() {
  local group package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian: install the equivalents of tools/scripts/packages.txt yourself." >&2
    return
  fi
  while read -r group package; do
    [[ -n $group && " $* " == *" $group "* ]] || continue
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -cx installed) == 0 ]]; then
      missing+=("$package")
    fi
  done <tools/scripts/packages.txt
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      fail "sudo is missing; run this as root, then try again: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  # One broken source must not stop this; the install fails if it was needed.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" </dev/null
}

# install_minio DIRECTORY: puts conda-forge's MinIO where the tests built in DIRECTORY look for it.
install_minio() {
  local prefix=$PWD/$1/minio problem="micromamba is missing"
  [[ ! -x $prefix/bin/minio ]] || return 0
  if command -v micromamba >/dev/null; then
    echo "Installing MinIO in $1/minio" >&2
    rm -rf -- "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      minio-server </dev/null && return
    problem="micromamba could not install MinIO"
  fi
  [[ ! -v CIPHERFS_REQUIRE_ALL_TESTS ]] || fail "$problem, and the S3 tests are required"
  echo "$problem, so the tests that need MinIO will be skipped." >&2
}

# configure DIRECTORY MESON_OPTION...
configure() {
  if [[ -f $1/build.ninja ]]; then
    meson configure "$@"
  else
    meson setup "$@"
  fi
}

# compile DIRECTORY [TARGET...]
compile() {
  ninja -j "$(nproc)" -C "$@"
}

# run_suites DIRECTORY [MESON_TEST_OPTION...]: ends with "N passed, N failed".
run_suites() {
  local log=$1/meson-logs/testlog.json status=0
  rm -f "$log"
  # Tests on mounts spend about half of their time waiting for timers.
  meson test --no-rebuild --print-errorlogs --num-processes $(($(nproc) + 1)) -C "$@" || status=$?
  python3 tools/scripts/count_tests.py "$log" || status=$?
  return "$status"
}
