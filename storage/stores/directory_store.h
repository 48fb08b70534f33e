#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/stores/directory_root.h"
#include "storage/stores/directory_writer.h"
#include "storage/stores/store.h"
#include "storage/stores/store_options.h"
#include "storage/stores/store_url.h"

namespace cipherfs {

// Keeps each object as the regular file ROOT/KEY. Starts no threads. A listing holds the names of
// one directory for each level, and a stop is noticed between system calls.
//
// Every call ends by checking that its path still leads to the directory that it worked in, so a
// disk that goes away is never read as absent objects or as a shorter listing.
class DirectoryStore final : public Store {
 public:
  DirectoryStore(const StoreUrl& url, const StoreOptions& options);

  Status Create() override;

 private:
  Status DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
               const StoreCall& call) override;
  ReadResult DoGet(std::string_view key, MutableBytes out, const StoreCall& call) override;
  ReadResult DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                        const StoreCall& call) override;
  Status DoList(std::string_view prefix, const Visitor& visit, const StoreCall& call) override;
  Status DoRemove(std::string_view key, const StoreCall& call) override;

  // The directory that holds a key, or that a prefix names; nullopt if there is none.
  StatusOr<std::optional<AnchoredDirectory>> FindDirectory(std::string_view key);
  Status Write(std::string_view key, std::string_view bytes, const StoreCall& call);
  // With no offset, reads the whole object.
  ReadResult Read(std::string_view key, std::optional<uint64_t> offset, MutableBytes out,
                  const StoreCall& call);
  Status Walk(const AnchoredDirectory& directory, const std::string& prefix, const Visitor& visit,
              const StoreCall& call);
  Status Unlink(std::string_view key);
  // Turns a failure of the disk into kUnreachable, with advice.
  Status Explain(const Status& status);

  Random& random_;
  DirectoryRoot root_;
  DirectoryWriter writer_;
};

}  // namespace cipherfs
