// put and get.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/input_tree.h"
#include "tools/output/console.h"
#include "tools/output/output_file.h"
#include "tools/output/output_tree.h"
#include "tools/output/progress.h"
#include "tools/service/tree_stream.h"
#include "tools/system/interrupt.h"
#include "tools/system/mount_table.h"
#include "tools/system/paths.h"
#include "tools/system/process_setup.h"
#include "vault/text/quantities.h"

namespace cipherfs {
namespace {

// A pipe's usual 64 KiB has its two ends take turns. Does nothing to other streams.
void WidenPipe(int descriptor) { fcntl(descriptor, F_SETPIPE_SZ, static_cast<int>(kMiB)); }

// A tree that held the vault, or was in it, would grow as it is read.
Status CheckTreeIsApart(const std::string& tree, const std::string& vault) {
  CFS_ASSIGN_OR_RETURN(const std::string directory, VaultDirectoryOf(vault));
  CFS_ASSIGN_OR_RETURN(const std::vector<MountEntry> mounts, ReadMountTable());
  std::vector<std::string> places = {directory};
  for (const MountEntry& mount : mounts) {
    if (IsWithin(mount.source, directory)) places.push_back(mount.directory);
  }
  const auto overlap = std::ranges::find_if(places, [&](const std::string& place) {
    return IsWithin(place, tree) || IsWithin(tree, place);
  });
  if (overlap == places.end()) return Ok();
  return Fail(Failure::kBadInput, tree + " overlaps the vault itself, at " + *overlap +
                                      "; name a directory apart from it");
}

Status PutDirectory(const Arguments& arguments, Descriptor directory) {
  CFS_RETURN_IF_ERROR(CheckTreeIsApart(arguments["FILE"], arguments["VAULT"]));
  InputTree tree(std::move(directory), arguments["FILE"]);
  rpc::Request request;
  request.mutable_put_tree()->set_key(arguments["KEY"]);
  request.mutable_put_tree()->set_umask(CurrentUmask());
  return WithService(arguments, Access::kWrite, [&](Service& service) {
    Progress progress(-1);
    const auto read = [&](MutableBytes out) -> StatusOr<size_t> {
      CFS_RETURN_IF_ERROR(CheckInterrupt());
      CFS_ASSIGN_OR_RETURN(const size_t count, tree.Read(out));
      progress.Advance(count);
      return count;
    };
    return service.Call(request, {.input = read}).status();
  });
}

Status Put(const Arguments& arguments) {
  std::string name = arguments.Find("FILE").value_or("-");
  Descriptor file;
  if (NamesStandardInput(name)) {
    CFS_ASSIGN_OR_RETURN(const PasswordSource password, PasswordSource::From(arguments));
    if (password.UsesStandardInput()) {
      return Fail(Failure::kBadInput,
                  "standard input cannot hold both the password and the content; name a FILE");
    }
    name = "standard input";
  } else {
    CFS_ASSIGN_OR_RETURN(file, Descriptor::Open(name, O_RDONLY));
  }
  const int input = file.is_open() ? file.get() : STDIN_FILENO;
  struct stat found{};
  if (fstat(input, &found) != 0) return SystemError(errno, "cannot read " + name);
  if (S_ISDIR(found.st_mode) && file.is_open()) return PutDirectory(arguments, std::move(file));
  WidenPipe(input);

  rpc::Request request;
  request.mutable_put()->set_key(arguments["KEY"]);
  request.mutable_put()->set_umask(CurrentUmask());
  return WithService(arguments, Access::kWrite, [&](Service& service) {
    Progress progress(input, static_cast<uint64_t>(found.st_size));
    const auto read = [&](MutableBytes out) -> StatusOr<size_t> {
      CFS_ASSIGN_OR_RETURN(const size_t count, ReadSome(input, out, name));
      // After the read: Ctrl-C also ends the program that feeds a pipe, which looks like the end.
      CFS_RETURN_IF_ERROR(CheckInterrupt());
      progress.Advance(count);
      return count;
    };
    return service.Call(request, {.input = read}).status();
  });
}

StatusOr<rpc::Request> MakeGetRequest(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const ByteRange range, ParseRange(arguments.Find("--range").value_or(":")));
  rpc::Request request;
  rpc::Get& get = *request.mutable_get();
  get.set_key(arguments["KEY"]);
  get.set_offset(range.offset);
  get.set_length(range.length);
  if (const std::optional<std::string> text = arguments.Find("--version")) {
    CFS_ASSIGN_OR_RETURN(const VersionId version, ParseVersionId(*text));
    get.set_version_id(version.Hex());
  }
  return request;
}

// To standard output if `file` is null.
Status GetOneFile(Service& service, const rpc::Request& request, OutputFile* file) {
  const int output = file != nullptr ? file->descriptor() : STDOUT_FILENO;
  WidenPipe(output);
  Progress progress(output);
  const auto write = [&](std::string_view bytes) {
    CFS_RETURN_IF_ERROR(CheckInterrupt());
    progress.Advance(bytes.size());
    return file != nullptr ? file->Write(bytes) : Print(bytes);
  };
  CFS_RETURN_IF_ERROR(service.Call(request, {.output = write}).status());
  return file != nullptr ? file->Commit() : Ok();
}

Status GetDirectory(Service& service, const std::string& key, const std::string& path) {
  CFS_ASSIGN_OR_RETURN(const auto tree, OutputTree::Create(path));
  rpc::Request request;
  request.mutable_get_tree()->set_key(key);
  const ByteSink split =
      SplitTreeStream([&](const TreeEntry& entry) { return tree->Add(entry); },
                      [&](std::string_view bytes) { return tree->Write(bytes); });
  Progress progress(-1);
  const auto write = [&](std::string_view bytes) {
    CFS_RETURN_IF_ERROR(CheckInterrupt());
    progress.Advance(bytes.size());
    return split(bytes);
  };
  CFS_RETURN_IF_ERROR(service.Call(request, {.output = write}).status());
  return tree->Commit();
}

StatusOr<bool> IsDirectory(Service& service, const std::string& key) {
  rpc::Request request;
  request.mutable_find()->set_key(key);
  CFS_ASSIGN_OR_RETURN(const rpc::Response response, service.Call(request, {}));
  return S_ISDIR(response.entry().mode());
}

Status Get(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const rpc::Request request, MakeGetRequest(arguments));
  const std::string path = arguments.Find("FILE").value_or("-");
  const bool prints = path == "-" || path == "/dev/stdout" || path == "/dev/fd/1";
  if (!prints) CFS_RETURN_IF_ERROR(CheckOutsideVault(path, arguments["VAULT"]));
  return WithService(arguments, Access::kRead, [&](Service& service) -> Status {
    if (prints) return GetOneFile(service, request, nullptr);
    if (!arguments.Has("--range") && !arguments.Has("--version")) {
      CFS_ASSIGN_OR_RETURN(const bool is_tree, IsDirectory(service, arguments["KEY"]));
      if (is_tree) return GetDirectory(service, arguments["KEY"], path);
    }
    CFS_ASSIGN_OR_RETURN(const auto file, OutputFile::Create(path));
    return GetOneFile(service, request, file.get());
  });
}

}  // namespace

Command PutCommand() {
  return {.name = "put",
          .summary = "Store a file, a directory or standard input",
          .parameters = WithPasswordOptions({
              VaultOperand(),
              KeyOperand(),
              {"FILE", "", "The file or directory to store (default: standard input)"},
          }),
          .run = Put,
          .example = "~/vault taxes/2026.pdf return.pdf"};
}

Command GetCommand() {
  return {.name = "get",
          .summary = "Write out a file, part of one, or a directory",
          .parameters = WithPasswordOptions({
              VaultOperand(),
              KeyOperand(),
              {"FILE", "", "Appears once it is complete (default: standard output)"},
              {"--range", "OFFSET:LENGTH", "Only these bytes, such as 16MiB:4KiB"},
              {"--version", "ID", "This version, as 'history' shows it"},
          }),
          .run = Get,
          .example = "~/vault taxes/2026.pdf return.pdf"};
}

}  // namespace cipherfs
