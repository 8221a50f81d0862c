#pragma once

#include <weir/actors/engine.hpp>
#include <weir/formats/checkpoint_io.hpp>

namespace weir::detail {

/// A load in two parts, so that one that fails changes nothing and yet no second copy of the state is needed:
/// the first finds every fault that there is to find, and the second reads the tensors again, into place.
class Restoration {
 public:
  using Jobs = std::vector<Engine::JobAtRest>;

  /// The arguments must outlive it.
  Restoration(const std::filesystem::path& path, Resources& resources, const LoadOptions& options)
      : path_(path), resources_(resources), options_(options) {}

  /// The first part, for this process alone, unless that has been done. Changes nothing, so steps may be
  /// running. Throws `FormatError` if the checkpoint cannot be read or is damaged, and `Error` if it does not
  /// fit.
  void prepare();
  /// The same, and throws `Error` if any variable would keep its value.
  void prepare_to_revive();
  /// `prepare`, in all of the crew. They all throw if one does, or if they have read different checkpoints.
  void agree(const Jobs& jobs, const Crew& crew);
  /// The second part, for after that. Throws `RunError`.
  void apply(const Jobs& jobs, const Crew& crew) const;

  const LoadReport& report() const { return report_; }

 private:
  struct Delivery {
    const StoredTensor* from = nullptr;
    std::vector<ShardedArray> to;
  };

  void match();
  void overwrite(const Jobs& jobs) const;
  const JobRecord* record_of(const Engine::JobAtRest& job) const;
  void restore_job(const Engine::JobAtRest& job, const JobRecord& record,
                   std::vector<Delivery>& deliveries) const;
  static void deliver(const std::vector<Delivery>& deliveries);

  const std::filesystem::path& path_;
  Resources& resources_;
  const LoadOptions& options_;
  StoredCheckpoint checkpoint_;
  LoadReport report_;
  bool is_prepared_ = false;
};

}  // namespace weir::detail
