#include "storage/index/database_options.h"

#include <rocksdb/cache.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/sst_partitioner.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/table_properties_collectors.h>
#include <rocksdb/version.h>
#include <rocksdb/write_buffer_manager.h>

#include <limits>
#include <memory>

#include "storage/base/bytes.h"
#include "storage/index/database_env.h"

namespace cipherfs {
namespace {

// What a flush and a compaction hold outside the cache: file buffers and filters being built.
constexpr size_t kUncachedBytes = 8 * kMiB;
constexpr int kCacheShardBits = 2;
constexpr double kBloomBitsPerKey = 10;  // 1% false positives.
// A table is compacted early if any run of its rows is half deletions, which scans must walk over.
constexpr size_t kDeletionWindowRows = 32768;

rocksdb::BlockBasedTableOptions TableOptions(std::shared_ptr<rocksdb::Cache> cache) {
  rocksdb::BlockBasedTableOptions table;
  table.format_version = 5;  // The newest that RocksDB 7.8 reads.
  table.block_cache = std::move(cache);
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(kBloomBitsPerKey));
  // Indexes and filters grow with the vault, so they come in pieces that the cache can evict.
  table.cache_index_and_filter_blocks = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.partition_filters = true;
  table.pin_top_level_index_and_filter = true;
  table.pin_l0_filter_and_index_blocks_in_cache = true;  // Every miss probes all of level 0.
  return table;
}

}  // namespace

rocksdb::Options DatabaseOptions(rocksdb::Env& env, size_t memory_bytes) {
  rocksdb::Options options;
  options.env = &env;
  options.info_log = NewSilentLogger();
  options.info_log_level = rocksdb::InfoLogLevel::HEADER_LEVEL;
  options.db_host_id.clear();
#if ROCKSDB_MAJOR < 10
  options.fail_if_options_file_error = false;  // The file system refuses to take one.
#endif
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;

  // One commit is one memtable, which becomes one table in one manifest record.
  options.write_buffer_size = std::numeric_limits<size_t>::max();
  options.avoid_flush_during_shutdown = true;
  options.max_bgerror_resume_count = 0;
  // File numbers recur after a rebuild or a rollback; this tells such tables apart.
  options.verify_sst_unique_id_in_manifest = true;

  const std::shared_ptr<rocksdb::Cache> cache =
      rocksdb::NewLRUCache(memory_bytes - kUncachedBytes, kCacheShardBits);
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(TableOptions(cache)));
  // With no limit of its own, this only makes the cache give way to the memtable.
  options.write_buffer_manager = std::make_shared<rocksdb::WriteBufferManager>(0, cache);
  options.arena_block_size = 256 * kKiB;
  options.allow_concurrent_memtable_write = false;  // Lets sorted rows skip most of the search.
  options.max_open_files = 256;
  options.table_cache_numshardbits = kCacheShardBits;
  options.max_manifest_file_size = kMiB;

  options.max_file_opening_threads = 1;
  options.skip_stats_update_on_db_open = true;

  options.compression = rocksdb::kLZ4Compression;
  options.level_compaction_dynamic_level_bytes = true;
  options.target_file_size_base = 16 * kMiB;
  // Most tables only grow at their ends. Kept in files of their own, and under a small first level,
  // their rows are written twice and then only moved.
  options.sst_partitioner_factory = rocksdb::NewSstPartitionerFixedPrefixFactory(1);
  options.max_bytes_for_level_base = 8 * kMiB;
  options.compaction_readahead_size = 256 * kKiB;
  options.table_properties_collector_factories.push_back(
      rocksdb::NewCompactOnDeletionCollectorFactory(kDeletionWindowRows, kDeletionWindowRows / 2));
  return options;
}

}  // namespace cipherfs
