#include "vault/tree/conflict_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/time/time.h>

#include <algorithm>

#include "vault/tree/sidecar_name.h"

namespace cipherfs {
namespace {

constexpr std::string_view kMarker = " (conflict ";
constexpr size_t kMaxDeviceBytes = 64;
constexpr size_t kMaxExtensionBytes = 32;

// Cuts between characters, if the text is UTF-8.
std::string_view Shortened(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  size_t size = max_bytes;
  while (size + 3 > max_bytes && (static_cast<unsigned char>(text[size]) & 0xC0U) == 0x80U) --size;
  return text.substr(0, size);
}

}  // namespace

std::string ConflictName(std::string_view name, std::string_view device, int64_t wall_seconds,
                         RecordId change, ConflictNameStyle style) {
  const size_t dot = name.rfind('.');
  const bool is_git_ref = style == ConflictNameStyle::kGitRef;
  const bool has_extension = !is_git_ref && dot != std::string_view::npos && dot > 0 &&
                             name.size() - dot <= kMaxExtensionBytes;
  const size_t split = has_extension ? dot : name.size();

  std::string label(Shortened(device, kMaxDeviceBytes));
  const auto is_forbidden = [&](unsigned char byte) {
    return is_git_ref ? byte < 0x80U && !absl::ascii_isalnum(byte) && byte != '-'
                      : byte == '/' || byte == '\0';
  };
  std::ranges::replace_if(label, is_forbidden, '_');
  const std::string date =
      absl::FormatTime("%Y-%m-%d", absl::FromUnixSeconds(wall_seconds), absl::UTCTimeZone());
  const std::string tag = absl::StrFormat("%06x", (change.time ^ change.log) & 0xFFFFFFU);
  const std::string suffix = is_git_ref
                                 ? std::string(kGitConflictMarker) + label + "-" + date + "-" + tag
                                 : std::string(kMarker) + label + " " + date + " " + tag + ")" +
                                       std::string(name.substr(split));
  // The longest sidecar suffix is also longer than git's ".lock".
  const size_t reserved_bytes =
      style == ConflictNameStyle::kFullLength ? 0 : kRollbackJournalSuffix.size();
  const size_t max_stem_bytes = kMaxNameBytes - reserved_bytes - suffix.size();
  return std::string(Shortened(name.substr(0, split), max_stem_bytes)) + suffix;
}

std::optional<std::string_view> ConflictStem(std::string_view name) {
  const size_t marker = std::min(name.find(kMarker), name.find(kGitConflictMarker));
  if (marker == std::string_view::npos) return std::nullopt;
  return name.substr(0, marker);
}

}  // namespace cipherfs
