#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "storage/disk/disk.h"

namespace cipherfs {

// Passes every call to `inner`, for a subclass that changes a few.
class ForwardingDisk : public Disk {
 public:
  explicit ForwardingDisk(Disk& inner) : inner_(inner) {}

  int OpenRoot() override { return inner_.OpenRoot(); }
  int OpenAt(int directory, const std::string& name, OpenMode mode) override {
    return inner_.OpenAt(directory, name, mode);
  }
  void Close(int descriptor) override { inner_.Close(descriptor); }
  int MakeDirectoryAt(int directory, const std::string& name, mode_t mode) override {
    return inner_.MakeDirectoryAt(directory, name, mode);
  }
  int RenameAt(int directory, const std::string& from, const std::string& to,
               IfExists if_exists) override {
    return inner_.RenameAt(directory, from, to, if_exists);
  }
  int MoveAt(int from_directory, const std::string& from, int to_directory,
             const std::string& to) override {
    return inner_.MoveAt(from_directory, from, to_directory, to);
  }
  int UnlinkAt(int directory, const std::string& name) override {
    return inner_.UnlinkAt(directory, name);
  }
  int StatAt(int directory, const std::string& name, FileInfo& info) override {
    return inner_.StatAt(directory, name, info);
  }
  int StatDirectory(const std::string& path, FileInfo& info) override {
    return inner_.StatDirectory(path, info);
  }
  int List(int directory, std::vector<std::string>& names) override {
    return inner_.List(directory, names);
  }
  ssize_t Read(int file, uint64_t offset, MutableBytes out) override {
    return inner_.Read(file, offset, out);
  }
  ssize_t Write(int file, uint64_t offset, std::string_view bytes) override {
    return inner_.Write(file, offset, bytes);
  }
  int SetDirect(int file, bool direct) override { return inner_.SetDirect(file, direct); }
  int Allocate(int file, uint64_t size) override { return inner_.Allocate(file, size); }
  int SyncData(int file) override { return inner_.SyncData(file); }
  int SyncDirectory(int directory) override { return inner_.SyncDirectory(directory); }
  int Space(int descriptor, DiskSpace& space) override { return inner_.Space(descriptor, space); }
  int TryLock(int descriptor) override { return inner_.TryLock(descriptor); }
  int TryRecordLock(int file) override { return inner_.TryRecordLock(file); }
  AccessInfo GetAccessInfo(int directory) override { return inner_.GetAccessInfo(directory); }
  int WorkingDirectory(std::string& path) override { return inner_.WorkingDirectory(path); }
  std::string ResolveLinks(const std::string& path) override { return inner_.ResolveLinks(path); }

 private:
  Disk& inner_;
};

}  // namespace cipherfs
