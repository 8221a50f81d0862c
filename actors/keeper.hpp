#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include <weir/actors/engine.hpp>

namespace weir::detail {

class Crew;
struct OutgoingCheckpoint;
class Restoration;

/// What a `Session` is. It keeps the variables, saves and loads them, and gives them a new engine when a load
/// revives a session that has failed.
class Keeper {
 public:
  /// The engine is not replaced while one of these lives.
  class Lease {
   public:
    explicit Lease(Keeper& keeper) : keeper_(keeper) {
      ++keeper_.leases_;
      engine_ = keeper_.engine_;
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (--keeper_.leases_ == 0 && keeper_.engine_ == nullptr) keeper_.leases_.notify_all();
    }

    explicit operator bool() const { return engine_ != nullptr; }
    /// Between two engines, throws what stopped the first.
    Engine* operator->() const;

   private:
    Keeper& keeper_;
    Engine* engine_ = nullptr;
  };

  Keeper(const std::vector<Plan>& plans, SessionOptions options);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper();

  Lease engine() { return Lease(*this); }
  const std::vector<Plan>& plans() const { return plans_; }
  const Resources& resources() const { return resources_; }

  void save(const std::filesystem::path& path, const SaveOptions& options);
  std::future<void> save_async(const std::filesystem::path& path, const SaveOptions& options);
  LoadReport load(const std::filesystem::path& path, const LoadOptions& options);

 private:
  bool is_alone() const { return resources_.sites().processes() == 1; }
  Crew crew(Links::Meeting meeting = Links::Meeting::calls) const;
  std::unique_lock<std::mutex> after_earlier_saves();
  std::future<void> start_writer(const std::filesystem::path& path, CheckpointFormat format,
                                 OutgoingCheckpoint copy);
  void revive(Restoration& restoration, std::exception_ptr cause);
  void retire_engine(std::exception_ptr cause);
  void publish_engine();

  std::vector<Plan> plans_;
  SessionOptions options_;
  std::unique_ptr<Links> first_links_;  // Until the first engine takes them.
  Resources resources_;
  int exceptions_at_start_ = std::uncaught_exceptions();

  std::mutex saves_;  // Guards these two.
  std::jthread writer_;
  bool is_ending_ = false;

  std::mutex loads_;  // Guards `owned_engine_`.
  std::mutex mutex_;
  std::exception_ptr last_cause_;
  std::atomic<const FirstCause*> own_threads_ = nullptr;  // Only ever compared.
  std::atomic<std::uint32_t> leases_ = 0;
  std::atomic<Engine*> engine_ = nullptr;
  std::unique_ptr<Engine> owned_engine_;
};

}  // namespace weir::detail
