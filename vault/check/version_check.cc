#include "vault/check/version_check.h"

#include <absl/strings/str_cat.h>

#include <string>
#include <utility>

#include "vault/check/check_report.h"
#include "vault/check/content_check.h"
#include "vault/engine.h"
#include "vault/maintenance/roots.h"
#include "vault/tree/names.h"

namespace cipherfs {
namespace {

class VersionCheck {
 public:
  VersionCheck(Engine& engine, ContentCheck& contents, CheckReport& report)
      : engine_(engine), contents_(contents), report_(report) {}

  Status Run() {
    CFS_RETURN_IF_ERROR(ForEachRoot(
        engine_.ledger().catalog(), [&](const Root& root) { return CheckRoot(root); },
        [&](uint64_t, uint64_t) { return report_.ShowProgress(); }));
    return Report(file_);
  }

 private:
  struct DamagedFile {
    NodeId node;
    size_t versions = 0;
    bool shows = false;
    std::string cause = {};
  };

  Status CheckRoot(const Root& root) {
    ++report_.summary().versions;
    Status status = contents_.CheckMap(root.content.map());
    status.Update(contents_.CheckMap(root.content.tail()));
    if (status.ok() || FailureOf(status) == Failure::kUnreachable) return Ok();
    if (!IsFinding(status)) return status;
    if (root.holder != root.file) {
      return Report({root.holder, 1, true, std::string(MessageOf(status))});
    }
    if (file_.node != root.file) CFS_RETURN_IF_ERROR(Report(std::exchange(file_, {root.file})));
    ++file_.versions;
    file_.shows |= root.shows;
    file_.cause = MessageOf(status);
    return Ok();
  }

  // One problem for all the damaged versions of a file, which come one after the other.
  Status Report(const DamagedFile& file) {
    if (file.versions == 0) return Ok();
    Problem problem{.key = engine_.ledger().Read([&](Tree& tree) {
      return PathOf(tree, file.node).value_or(file.node.Hex());
    })};
    const size_t earlier = file.versions - (file.shows ? 1 : 0);
    const std::string past =
        absl::StrCat(earlier, earlier == 1 ? " past version" : " past versions");
    problem.description = !file.shows   ? "damaged only in " + past
                          : earlier > 0 ? "damaged, also in " + past
                                        : "damaged";
    problem.description += " (" + file.cause + ")";
    return report_.Add(problem);
  }

  Engine& engine_;
  ContentCheck& contents_;
  CheckReport& report_;
  DamagedFile file_;
};

}  // namespace

Status CheckVersions(Engine& engine, ContentCheck& contents, CheckReport& report) {
  return VersionCheck(engine, contents, report).Run();
}

}  // namespace cipherfs
