#pragma once

#include "storage/base/status.h"

namespace cipherfs {

class Holdings;
class Membership;
class SegmentLog;

// Whether a store that lists `holdings` lacks a change that a user made: a record about files,
// history or settings, another device's grant, or a revocation. What joining and syncing write by
// themselves does not count. All records must be in segments.
StatusOr<bool> LacksUserChanges(const Holdings& holdings, SegmentLog& segments,
                                const Membership& membership);

}  // namespace cipherfs
