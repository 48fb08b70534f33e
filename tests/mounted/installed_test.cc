#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "tests/mounted/vault_fixture.h"
#include "tools/commands/commands.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

using testing::HasSubstr;

// What `meson install` makes is under $ROOT, and the part under the prefix also under $PREFIX.
class InstalledTest : public VaultFixture {
 protected:
  void SetUp() override {
    VaultFixture::SetUp();
    ASSERT_TRUE(Succeeded(Script(R"(meson install -C "$BUILD" --no-rebuild --destdir "$ROOT")")));
  }
  Outcome Script(const std::string& script) const {
    return Shell("BUILD='" CIPHERFS_BUILD "'; ROOT=$PWD/root; PREFIX=$ROOT'" CIPHERFS_PREFIX "'\n" +
                 script);
  }
  std::string OutputOf(const std::string& script) const {
    const Outcome outcome = Script(script);
    EXPECT_TRUE(Succeeded(outcome)) << script;
    return outcome.out;
  }
};

TEST_F(InstalledTest, ThePackageHoldsAProgramThatMounts) {
  EXPECT_EQ(OutputOf(R"(
    export DPKG_DEB_COMPRESSOR_TYPE=none
    package=$(")" CIPHERFS_SOURCE R"(/tools/packaging/make-deb" "$BUILD" .)
    dpkg-deb --field "$package" Depends | grep -q 'fuse3, .*librocksdb'
    rm -r "$ROOT" && dpkg-deb --extract "$package" "$ROOT"
    for file in "$PREFIX/bin/cipherfs" $(find "$ROOT" -name libcipherfs.so); do
      ldd "$file" | grep -cE "lib(stdc..|gcc_s).so.. => $ROOT/"
    done
    PATH=$PREFIX/bin:$PATH
    cipherfs mount "$VAULT" "$MOUNT"
    trap 'cipherfs unmount "$MOUNT"' EXIT
    echo text >"$MOUNT/file"
    cipherfs get "$VAULT" file)"),
            "2\n2\ntext\n");
}

TEST_F(InstalledTest, TheManualHasEveryCommandAndOption) {
  const Outcome page =
      Script(R"(MANWIDTH=2000 LC_ALL=C man --warnings -l "$PREFIX/share/man/man1/cipherfs.1")");
  EXPECT_EQ(page.err, "");
  for (const Command& command : AllCommands()) {
    EXPECT_THAT(page.out, HasSubstr("cipherfs " + command.name + " " + command.example));
    for (const Parameter& parameter : command.parameters) {
      EXPECT_THAT(page.out, HasSubstr(parameter.name));
      EXPECT_THAT(page.out, HasSubstr(parameter.help));
    }
  }
}

TEST_F(InstalledTest, BashAndFishCompleteCommandsActionsAndOptions) {
  const std::map<std::string, std::string> expected = {{"sn", "snapshot"},
                                                       {"snapshot cr", "create"},
                                                       {"member approve v --role r", "reader"},
                                                       {"check v --read", "--read-data"},
                                                       {"check v --ran", ""},
                                                       {"snapshot list cr", ""}};
  for (const auto& [typed, offered] : expected) {
    const std::string line = "LINE='cipherfs " + typed + "'\n";
    EXPECT_EQ(OutputOf(line + R"(
      source "$PREFIX/share/bash-completion/completions/cipherfs"
      COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
      _cipherfs cipherfs "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
      echo -n "${COMPREPLY[*]}")"),
              offered)
        << typed;
    EXPECT_EQ(OutputOf(line + R"(
      mkdir -p empty && cd empty
      HOME=$PWD/.. fish --no-config -c 'source $argv[1]; complete -C $argv[2]' \
        "$PREFIX/share/fish/vendor_completions.d/cipherfs.fish" "$LINE" | cut -f1 | sed -n 1p | tr -d '\n')"),
              offered)
        << typed;
  }
}

TEST_F(InstalledTest, ZshCompletesAtItsPrompt) {
  EXPECT_THAT(OutputOf(R"(
    HOME=$PWD zsh -f -s "$PREFIX/share/zsh/site-functions" <<'END'
      zmodload zsh/zpty
      zpty shell zsh -f -i
      zpty -w shell "fpath+=(${(q)1}); autoload compinit; compinit -u; cipherfs() { echo got \$* end }"
      zpty -w shell $'cipherfs memb\t appr\t v --rol\t rea\t'
      zpty -r shell seen '*got member*end*'
      print -r -- $seen
END)"),
              HasSubstr("got member approve v --role reader end"));
}

TEST_F(InstalledTest, TheHelperMountsAsFstabAsks) {
  mount_point_ = Scratch("mount, point");
  std::filesystem::create_directory(mount_point_);
  const std::string helper = R"(
    [[ $(readlink "$ROOT/sbin/mount.fuse.cipherfs") == "${PREFIX#"$ROOT"}/bin/cipherfs" ]]
    ln -sf "$PREFIX/bin/cipherfs" mount.fuse.cipherfs
    cp "$CIPHERFS_PASSWORD_FILE" 'pass, word'
    helper() { env -i ${ASAN_OPTIONS:+"ASAN_OPTIONS=$ASAN_OPTIONS"} ./mount.fuse.cipherfs "$VAULT" "$MOUNT" "$@"; }
    helper )";
  EXPECT_TRUE(Exited(Script(helper + "-o password-file"), 2, "needs '='"));
  EXPECT_TRUE(Exited(Script(helper + "-o 'password-file=\"a'"), 2, "not closed"));
  EXPECT_TRUE(Exited(Script(helper + "-o remount,ro"), 2, "remounted"));
  EXPECT_TRUE(Succeeded(Script(helper + "-fv")));
  EXPECT_FALSE(IsMounted());

  ASSERT_TRUE(Succeeded(Script(helper + R"(-n -t fuse.cipherfs -o \
    "ro,noexec,nosuid,nodev,relatime,silent,noiversion,noauto,nofail,user=me,_netdev,x-systemd.automount,idle=1h,password-file=\"$PWD/pass, word\"")")));
  AdoptDaemon();
  EXPECT_THAT(OutputOf(R"(findmnt -no OPTIONS --mountpoint "$MOUNT")"),
              testing::StartsWith("ro,nosuid,nodev,noexec,noatime"));
  Unmount();
}

TEST_F(InstalledTest, UmountReturnsOnceTheVaultIsClosed) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can replace /sbin in a mount namespace";
  MakeFile("in-namespace", R"script(
    umount --all --lazy --internal-only --types fuse.cipherfs  # Copies of other tests' mounts.
    mkdir -p /run/mount
    for directory in /mnt /run/mount /sbin/; do mount -t tmpfs -o mode=755 none $directory; done
    touch /sbin/cipherfs; mount --bind "$PROGRAM" /sbin/cipherfs
    ln -s cipherfs /sbin/umount.fuse.cipherfs
    cp -r "$VAULT" /mnt/vault; cp "$CIPHERFS_PASSWORD_FILE" /mnt/password
    export CIPHERFS_PASSWORD_FILE=/mnt/password
    cd /mnt; mkdir 'mount point' bound
    trap 'umount --all --lazy --internal-only --types fuse.cipherfs' EXIT

    as_root() { "$@"; }
    as_user() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }
    mount_and_write() {
      $1 /sbin/cipherfs mount vault 'mount point'
      $1 dd if=/dev/urandom of='mount point/file' bs=1M count=3 status=none
    }
    expect_closed() { [[ -z $(ls vault/journal) ]]; flock --nonblock vault true; }

    for path in '/mnt/mount point' 'mount point/'; do
      mount_and_write as_root; umount "$path"; expect_closed
      [[ ! -s /run/mount/utab ]]
    done

    mount_and_write as_root; mount --bind 'mount point' bound
    status=0; (cd bound; umount '/mnt/mount point'; umount -c /mnt/bound) || status=$?
    [[ $status == 32 ]]
    umount -c /mnt/bound; expect_closed

    # The mode that udev gives the device, in this namespace only.
    mknod -m 666 fuse c 10 229; mount --bind fuse /dev/fuse
    chown -R 65534:65534 /mnt
    for unmounter in as_user as_root; do
      mount_and_write as_user; $unmounter umount '/mnt/mount point'; expect_closed
    done)script");
  EXPECT_TRUE(Succeeded(Script(R"script(
    [[ $(readlink "$ROOT/sbin/umount.fuse.cipherfs") == "${PREFIX#"$ROOT"}/bin/cipherfs" ]]
    PROGRAM=$PREFIX/bin/cipherfs timeout 120 unshare --mount bash -euxo pipefail in-namespace)script")));
}

TEST_F(InstalledTest, TheUnitsCommandSaysWhenTheMountIsReady) {
  const Descriptor listener(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  Scratch("notify").copy(address.sun_path, sizeof(address.sun_path) - 1);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  const std::string unit =
      ReadWholeFile(Scratch("root" CIPHERFS_PREFIX "/lib/systemd/user/cipherfs@.service"));
  ASSERT_THAT(unit, HasSubstr("Type=notify"));
  const size_t start = unit.find("ExecStart=") + std::string_view("ExecStart=").size();
  Process service(
      {"sh", "-c", "exec " + Scratch("root") + unit.substr(start, unit.find('\n', start) - start)},
      {.environment = {{"VAULT", vault_},
                       {"DIRECTORY", mount_point_},
                       {"OPTIONS", "--idle 1h"},
                       {"NOTIFY_SOCKET", Scratch("notify")},
                       {"CIPHERFS_PASSWORD_COMMAND", "echo " + std::string(kPassword)}}});

  ASSERT_TRUE(WaitReadable(listener.get(), kPatience).value());
  std::array<char, 64> message{};
  EXPECT_GT(recv(listener.get(), message.data(), message.size() - 1, 0), 0);
  EXPECT_STREQ(message.data(), "READY=1");
  EXPECT_TRUE(IsMounted());
  service.Signal(SIGTERM);
  EXPECT_TRUE(Succeeded(service.Wait()));
  EXPECT_FALSE(IsMounted());
}

TEST_F(InstalledTest, TheExampleBuildsWithPkgConfigAndReadsARange) {
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "a/b"}, "0123456789")));
  const std::string script = "CXX='" CIPHERFS_COMPILER R"sh('
    export PKG_CONFIG_LIBDIR=$(dirname "$(find "$ROOT" -name cipherfs.pc)")
    $CXX -std=c++23 "$PREFIX/share/doc/cipherfs/examples/read_range.cc" -o read_range \
      $(PKG_CONFIG_SYSROOT_DIR=$ROOT pkgconf --cflags --libs cipherfs)
    LD_LIBRARY_PATH=$PKG_CONFIG_LIBDIR/.. ./read_range "$VAULT" a/b 3 4 <"$CIPHERFS_PASSWORD_FILE")sh";
  EXPECT_EQ(OutputOf(script), "3456");
}

}  // namespace
}  // namespace cipherfs
