#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "tools/output/console.h"
#include "tools/scale/fixture.h"
#include "tools/scale/trials.h"
#include "tools/system/logging.h"
#include "vault/text/quantities.h"

namespace cipherfs::scale {
namespace {

// Less would be fetched before it could be stopped.
constexpr uint64_t kLeastLargeBytes = 128'000'000;

struct Request {
  TrialOptions options;
  FixturePlan plan;
  std::set<std::string> stages = AllFileStages();
  std::string size = "100GB";
  std::vector<std::string> budgets;
  std::string bucket;
  std::string endpoint;
  std::string region;
};

CLI::App& AddTrial(CLI::App& parser, const std::string& name, const std::string& summary,
                   Request& request) {
  TrialOptions& options = request.options;
  CLI::App& trial = *parser.add_subcommand(name, summary);
  trial
      .add_option("DIR", options.directory,
                  "For the data and the evidence; new, empty or used before")
      ->required();
  trial.add_option("--cold-runs", options.cold_runs, "Runs with emptied caches")
      ->check(CLI::Range(0, 100));
  trial.add_option("--warm-runs", options.warm_runs, "Runs after those")->check(CLI::Range(0, 100));
  trial.add_option("--budget", request.budgets, "NAME=VALUE: another budget, in seconds or bytes")
      ->allow_extra_args(false);
  return trial;
}

void AddBucket(CLI::App& trial, Request& request) {
  CLI::Option* bucket =
      trial.add_option("--s3", request.bucket, "s3://BUCKET/PREFIX, in place of a directory store");
  trial.add_option("--endpoint", request.endpoint, "The S3 server, if it is not AWS")
      ->needs(bucket);
  trial.add_option("--region", request.region, "Its region")->needs(bucket);
  trial
      .add_option("--server-directory", request.options.server_directory,
                  "Its data, if it runs here; without this every run is warm")
      ->needs(bucket);
}

Status Complete(Request& request) {
  TrialOptions& options = request.options;
  if (options.cold_runs + options.warm_runs == 0)
    return Fail(Failure::kBadInput, "there must be at least one run");
  for (const std::string& budget : request.budgets) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(budget, absl::MaxSplits('=', 1));
    const auto limit = options.limits.find(parts.first);
    if (limit == options.limits.end() ||
        !absl::SimpleAtod(parts.second, &limit->second.budget.emplace()))
      return Fail(Failure::kBadInput, "'" + budget + "' is not a budget's name, '=' and a number");
  }
  if (!request.bucket.empty()) {
    CFS_ASSIGN_OR_RETURN(options.bucket,
                         StoreUrl::FromUser(request.bucket, request.endpoint, request.region));
    if (options.bucket->kind != StoreUrl::Kind::kS3)
      return Fail(Failure::kBadInput, "--s3 takes s3://BUCKET/PREFIX");
  }
  // Parts of it will be deleted, so it must not be somebody's own.
  std::filesystem::create_directories(options.directory);
  options.directory = std::filesystem::canonical(options.directory);
  if (std::filesystem::is_empty(options.directory) || Trial::HasUsed(options.directory))
    return Ok();
  return Fail(Failure::kBadInput,
              options.directory.native() + " holds other files; name an empty directory");
}

Status Run(const CLI::App& parser, Request& request) {
  CFS_ASSIGN_OR_RETURN(const uint64_t size, ParseSize(request.size));
  if (size < kLeastLargeBytes) return Fail(Failure::kBadInput, "--size must be at least 128MB");
  CFS_RETURN_IF_ERROR(Complete(request));
  if (!parser.got_subcommand("files") &&
      std::filesystem::exists(FixturePaths{Trial::DataIn(request.options.directory)}.summary()))
    return Fail(Failure::kBadInput, "a fixture was kept there; name another directory");
  Trial trial(request.options);
  try {
    if (parser.got_subcommand("files"))
      return trial.Finish(TryManyFiles(trial, request.plan, request.stages));
    if (parser.got_subcommand("large")) return trial.Finish(TryLargeFile(trial, size));
    return trial.Finish(TryMount(trial, request.plan.files));
  } catch (const std::exception& error) {
    return trial.Finish(Wrong(error.what()));
  }
}

int Main(int argc, char** argv) {
  Request request;
  request.options.command_line.assign(argv, argv + argc);
  CLI::App parser("Measures cipherfs at scale, and judges it by its budgets.", "cipherfs-scale");
  parser.require_subcommand(1)->option_defaults()->always_capture_default();
  const auto file_count = CLI::Range(uint64_t{100}, FixturePlan::kAllFiles);

  CLI::App& files =
      AddTrial(parser, "files", "A million files, a terabyte and ten devices", request);
  files.add_option("--files", request.plan.files, "Cuts the count")->check(file_count);
  files.add_option("--content-divisor", request.plan.divisor, "Divides every size")
      ->check(CLI::PositiveNumber);
  files.add_option("--stages", request.stages, "Which to run")
      ->delimiter(',')
      ->check(CLI::IsMember(AllFileStages()));
  files.add_flag("--keep", request.options.keeps_data, "Leaves the fixture for the next run");
  AddBucket(files, request);

  CLI::App& large = AddTrial(parser, "large", "One large file through a store", request);
  large.add_option("--size", request.size, "Of that file");
  AddBucket(large, request);

  AddTrial(parser, "mount", "Many files, odd shapes and busy programs on a mount", request)
      .add_option("--files", request.plan.files, "Cuts every load in proportion")
      ->check(file_count);

  Path vault;
  CLI::App& first_page = *parser.add_subcommand("first-page")->group("");
  first_page.add_option("VAULT", vault)->required();

  Status status;
  try {
    parser.parse(argc, argv);
    if (first_page.parsed()) WorkAndExit([&] { return ReadFirstPage(vault); });
    status = Run(parser, request);
  } catch (const CLI::ParseError& error) {
    return parser.exit(error) == 0 ? 0 : 2;
  } catch (const std::filesystem::filesystem_error& error) {
    status = Wrong(error.what());
  }
  if (status.ok()) return 0;
  Tell("cipherfs-scale: " + std::string(MessageOf(status)));
  return FailureOf(status) == Failure::kBadInput ? 2 : 1;
}

}  // namespace

}  // namespace cipherfs::scale

int main(int argc, char** argv) {
  cipherfs::LogToStandardError();
  return cipherfs::scale::Main(argc, argv);
}
