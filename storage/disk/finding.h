#pragma once

#include <string>

#include "storage/base/status.h"

namespace cipherfs {

// Something wrong with a file that is kept twice.
struct Finding {
  std::string description;  // Names the file and what is wrong with it.
  bool repaired = false;

  void NoteRepair(const Status& outcome) {
    repaired = outcome.ok();
    description += repaired ? "; restored" : "; cannot restore it: ";
    description += MessageOf(outcome);
  }
};

}  // namespace cipherfs
