#include "storage/stores/s3_xml.h"

#include <absl/strings/numbers.h>

#include <pugixml.hpp>
#include <utility>

namespace cipherfs {
namespace {

// An empty node, whose children are all empty, unless the text is XML with this root.
pugi::xml_node Load(std::string_view xml, const char* root, pugi::xml_document& document) {
  if (!document.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8)) {
    return {};
  }
  return document.child(root);
}

}  // namespace

std::optional<S3ListPage> ParseS3ListPage(std::string_view xml) {
  pugi::xml_document document;
  const pugi::xml_node root = Load(xml, "ListBucketResult", document);
  bool truncated = false;
  if (!absl::SimpleAtob(root.child_value("IsTruncated"), &truncated)) return std::nullopt;

  S3ListPage page;
  if (truncated) {
    page.next_token = root.child_value("NextContinuationToken");
    if (page.next_token.empty()) return std::nullopt;
  }
  for (const pugi::xml_node entry : root.children("Contents")) {
    S3ListPage::Object object{.key = entry.child_value("Key")};
    if (!entry.child("Key") || !absl::SimpleAtoi(entry.child_value("Size"), &object.size)) {
      return std::nullopt;
    }
    // GLACIER_IR can be read at once. A restored object is archived again after some days.
    const std::string_view storage_class = entry.child_value("StorageClass");
    object.is_archived = storage_class == "GLACIER" || storage_class == "DEEP_ARCHIVE";
    page.objects.push_back(std::move(object));
  }
  return page;
}

S3Error ParseS3Error(std::string_view xml) {
  pugi::xml_document document;
  const pugi::xml_node root = Load(xml, "Error", document);
  return {.code = root.child_value("Code"),
          .message = root.child_value("Message"),
          .region = root.child_value("Region")};
}

}  // namespace cipherfs
