#include "storage/index/database_env.h"

#include <openssl/crypto.h>
#include <rocksdb/file_system.h>

#include <algorithm>
#include <atomic>
#include <system_error>

#include "storage/base/background_thread.h"
#include "storage/base/mutex.h"
#include "storage/base/thread.h"

namespace cipherfs {
namespace {

class DatabaseEnv final : public rocksdb::EnvWrapper {
 public:
  explicit DatabaseEnv(const std::shared_ptr<rocksdb::FileSystem>& file_system)
      : EnvWrapper(rocksdb::NewCompositeEnv(file_system)) {
    file_system_ = file_system;
  }

  ~DatabaseEnv() override {
    const MutexLock lock(mutex_);
    while (jobs_ > 0) job_ended_.Wait(mutex_);
  }

  // After a failed flush or compaction RocksDB sleeps a second to pace a retry that never comes
  // here. Closing, and every read behind it, would wait that long.
  void SleepForMicroseconds(int micros) override {
    constexpr int kMaxSleepMicros = 1000;
    EnvWrapper::SleepForMicroseconds(std::min(micros, kMaxSleepMicros));
  }

  // RocksDB's threads end only after OpenSSL has cleaned up at exit. So each job gives back
  // OpenSSL's state for its thread, and the destructor waits until the last one has.
  void Schedule(void (*run)(void*), void* argument, Priority priority, void* tag,
                void (*cancel)(void*)) override {
    {
      const MutexLock lock(mutex_);
      ++jobs_;
    }
    auto* job = new Job{.env = this, .run = run, .cancel = cancel, .argument = argument};
    EnvWrapper::Schedule(RunJob, job, priority, tag, CancelJob);
  }

 private:
  struct Job {
    DatabaseEnv* env;
    void (*run)(void*);
    void (*cancel)(void*);
    void* argument;
  };

  static void RunJob(void* owned) {
    const std::unique_ptr<Job> job(static_cast<Job*>(owned));
    MarkThreadAsBackground();
    job->run(job->argument);
    OPENSSL_thread_stop();
    job->env->EndJob();
  }

  static void CancelJob(void* owned) {
    const std::unique_ptr<Job> job(static_cast<Job*>(owned));
    if (job->cancel != nullptr) job->cancel(job->argument);
    job->env->EndJob();
  }

  void EndJob() {
    const MutexLock lock(mutex_);
    --jobs_;
    job_ended_.NotifyAll();
  }

  Mutex mutex_;
  CondVar job_ended_;
  int jobs_ CFS_GUARDED_BY(mutex_) = 0;
};

class SilentLogger final : public rocksdb::Logger {
 public:
  SilentLogger() : Logger(rocksdb::InfoLogLevel::NUM_INFO_LOG_LEVELS) {}

  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

}  // namespace

Status StartDatabaseThreads() {
  static std::atomic<bool> are_started = false;
  if (are_started) return Ok();
  rocksdb::Env& env = *rocksdb::Env::Default();
  try {
    for (const auto priority : {rocksdb::Env::HIGH, rocksdb::Env::LOW}) {
      env.IncBackgroundThreadsIfNeeded(1, priority);
      env.Schedule([](void*) {}, nullptr, priority);  // Starts one that an earlier call could not.
    }
  } catch (const std::system_error& error) {
    return ThreadStartError(error.code().value());
  }
  are_started = true;
  return Ok();
}

std::unique_ptr<rocksdb::Env> NewDatabaseEnv(
    const std::shared_ptr<rocksdb::FileSystem>& file_system) {
  return std::make_unique<DatabaseEnv>(file_system);
}

std::shared_ptr<rocksdb::Logger> NewSilentLogger() { return std::make_shared<SilentLogger>(); }

}  // namespace cipherfs
