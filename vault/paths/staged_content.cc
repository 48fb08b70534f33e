#include "vault/paths/staged_content.h"

#include <algorithm>
#include <string>
#include <utility>

#include "vault/engine.h"
#include "vault/history/sqlite_files.h"
#include "vault/ledger/stored_content.h"

namespace cipherfs {

StatusOr<StagedContent> StageContent(Engine& engine, const ByteSource& source,
                                     MutableBytes buffer) {
  CFS_ASSIGN_OR_RETURN(auto file, FileContent::Open(engine.contents(), {}));
  std::string header;
  while (true) {
    CFS_ASSIGN_OR_RETURN(const size_t size, source(buffer));
    if (size == 0) break;
    header.append(buffer.data(), std::min(size, kSqliteHeaderBytes - header.size()));
    CFS_RETURN_IF_ERROR(engine.Admit(size));
    CFS_RETURN_IF_ERROR(file->Write(file->size(), {buffer.data(), size}));
  }
  CFS_ASSIGN_OR_RETURN(StoredContent stored, file->Store());
  return StagedContent{std::move(file), ToProto(std::move(stored)), IsSqliteHeader(header)};
}

}  // namespace cipherfs
