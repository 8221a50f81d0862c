#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include <weir/actors/cluster/links.hpp>
#include <weir/actors/sharded_array.hpp>
#include <weir/boxing/distribution.hpp>
#include <weir/graph/plan/sites.hpp>
#include <weir/graph/type.hpp>

namespace weir::detail {

/// This process's place among those of a session.
struct Membership {
  Sites sites;
  Links* links = nullptr;  ///< Null in a lone process.
};

/// A variable of a session, once for each way in which its jobs lay it out. Whatever reads or writes its
/// memory here is for times when no step is running. Every process knows of every copy, and so they must all
/// make the same calls.
class Variable {
 public:
  struct Copy {
    std::vector<std::shared_ptr<std::byte>> shards;  ///< By rank, and null in other processes.
    std::uint64_t version = 0;
    bool is_pinned = false;
  };

  Variable(Type type, Devices& devices, const Membership& membership)
      : type_(std::move(type)), devices_(devices), membership_(membership) {}

  const Type& type() const { return type_; }
  /// Adds one if there is none. The lone CPU devices of a process share theirs, and it is `process` that has
  /// it.
  Copy& copy(const Distribution& distribution, int process);
  void count_memory(std::map<Device, std::int64_t>& bytes) const;

  /// Allocates the copies, and fills them by a CPU kernel.
  void initialize(const Attributes& initializer);
  Tensor read() const;
  void write(const Tensor& value);
  /// A copy that has the latest value.
  ShardedArray newest() const;
  /// What the copies have of it in this process. Steps may be running.
  std::vector<Box> boxes_here() const;
  /// All the copies, which the caller must then fill with one new value.
  std::vector<ShardedArray> overwrite();
  /// Gives a copy what a job has since written to another.
  void refresh(Copy& copy);
  void note_update(Copy& copy) { copy.version = ++version_; }

  /// Counts the changes of either kind, so that a job can tell when what it derived is out of date.
  std::uint64_t version() const { return version_; }
  /// Counts the changes that start its history afresh.
  std::uint64_t resets() const { return resets_; }

 private:
  struct Place {
    Distribution distribution;
    int host_process = 0;

    auto operator<=>(const Place&) const = default;
  };

  bool is_here(const Place& place, Device device) const;
  ShardedArray array_of(const Place& place, const Copy& copy) const;

  Type type_;
  Devices& devices_;
  const Membership& membership_;
  std::map<Place, Copy> copies_;
  std::uint64_t version_ = 0;
  std::uint64_t resets_ = 0;
};

}  // namespace weir::detail
