#pragma once

#include <string>

#include "tools/service/service.pb.h"

namespace cipherfs {

// For people: what needs attention comes first, and what does not apply is left out.
std::string DescribeVault(const rpc::Report& report);

}  // namespace cipherfs
