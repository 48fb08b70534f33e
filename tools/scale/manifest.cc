#include "tools/scale/manifest.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <stdexcept>
#include <vector>

#include "vault/paths/transfer.h"

namespace cipherfs::scale {

std::string ManifestLine::ToText() const {
  return absl::StrCat(order, "\t", key, "\t", seed, "\t", file.Hex(), "\t", version.Hex(), "\t",
                      size, "\t", mtime_ms, "\t", sha256, "\t", is_head ? "head" : "old", "\n");
}

ManifestReader::ManifestReader(const std::string& path) : stream_(path) {
  if (!stream_) throw std::runtime_error("cannot read " + path);
  Advance();
}

ManifestLine ManifestReader::Take() {
  ManifestLine line = std::move(next_).value();
  Advance();
  return line;
}

void ManifestReader::Advance() {
  next_.reset();
  std::string text;
  if (!std::getline(stream_, text)) return;
  const std::vector<std::string> fields = absl::StrSplit(text, '\t');
  if (fields.size() != 9) throw std::runtime_error("the manifest has a malformed line: " + text);
  next_ = ManifestLine{.order = std::stoull(fields[0]),
                       .key = fields[1],
                       .seed = fields[2],
                       .file = ParseVersionId(fields[3]).value().As<NodeId>(),
                       .version = ParseVersionId(fields[4]).value(),
                       .size = std::stoull(fields[5]),
                       .mtime_ms = std::stoll(fields[6]),
                       .sha256 = fields[7],
                       .is_head = fields[8] == "head"};
}

}  // namespace cipherfs::scale
