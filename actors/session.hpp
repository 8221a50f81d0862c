#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <weir/actors/cluster/options.hpp>
#include <weir/actors/snapshot.hpp>
#include <weir/actors/trace/options.hpp>
#include <weir/formats/checkpoint.hpp>
#include <weir/graph/flows/flow.hpp>
#include <weir/graph/plan.hpp>
#include <weir/register/bookmark.hpp>
#include <weir/register/process.hpp>
#include <weir/register/tensor.hpp>

namespace weir {

namespace detail {
class Keeper;
}  // namespace detail

struct WatchdogOptions {
  /// How long one firing may take before it is reported. 0 means no watchdog.
  std::chrono::milliseconds timeout{0};
  /// Is called on a thread of its own, once for each such firing, and may cancel the session. Without it, the
  /// snapshot goes to the log, or if there is none, to standard error.
  std::function<void(const Snapshot&)> report{};
};

struct SessionOptions {
  /// Takes a line for each start, note, failure and stop, on any thread. Without it, the lines go to standard
  /// error if the environment variable WEIR_LOG is set to anything but 0, and otherwise nowhere.
  std::function<void(std::string_view line)> log{};
  /// With a path, the session is traced from its start. Without, the environment variable WEIR_TRACE may give
  /// one.
  TraceOptions trace{};
  WatchdogOptions watchdog{};
  ClusterOptions cluster{};
};

struct SaveOptions {
  CheckpointFormat format = CheckpointFormat::weir;
};

/// With either option, only variables are loaded: no bookmarks, and no past versions.
struct LoadOptions {
  /// Lets variables that the checkpoint lacks keep their values, and passes over tensors that the session
  /// lacks.
  bool partial = false;
  /// Names for which this gives false are left out, on both sides.
  std::function<bool(std::string_view name)> only{};
};

/// Names, in alphabetical order.
struct LoadReport {
  std::vector<std::string> loaded;
  std::vector<std::string> missing;  ///< From the checkpoint.
  std::vector<std::string> extra;    ///< In the checkpoint.
};

/// For each name, the shards of a tensor, which are its rows in order.
using ShardedTensors = std::map<std::string, std::vector<Tensor>, std::less<>>;

/// Runs plans, as one network of actors, on variables that they share by name. Any thread may call a session;
/// steps of all its jobs, and `get`, `set`, `save` and `load`, take effect in the order of the calls.
///
/// A wrong argument throws `Error` before anything runs, and the session goes on. A failure in a step or a
/// stage stops the session: all its unfinished steps, and all later calls, get the first cause as a
/// `RunError`, until `load` revives it.
///
/// In a job of several processes each has a session, which hosts its own devices. They must all make the same
/// calls, with the same arguments, and all get the results. A failure in one stops them all.
class Session {
 public:
  /// Allocates the plans' memory and initializes their variables. Throws `RunError` if the machine has too
  /// little, and `Error` if jobs disagree on a variable. The first job to name one gives its initializer.
  explicit Session(const Plan& plan, const SessionOptions& options = {});
  explicit Session(const std::vector<Plan>& plans, const SessionOptions& options = {});
  /// Any call on a session that was moved from throws `Error`.
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  /// Cancels the steps and flows that are still running, and joins every thread. Among several processes it
  /// first waits until they have all got here, unless there is a failure or an exception.
  ~Session();

  /// Begins a step of the session's only job. Blocks while the network is full, and until the steps of other
  /// jobs are done. The feeds are shared, not copied, except for those that wrap memory for one call only.
  /// The results are the caller's to keep.
  std::future<Tensors> submit(const Tensors& feeds = {}) { return submit_to(only_job(), feeds); }
  /// The same, for the job of this name.
  template <std::convertible_to<std::string_view> Name>
  std::future<Tensors> submit(const Name& job, const Tensors& feeds = {}) {
    return submit_to(job, feeds);
  }

  /// Submits a step and waits for it.
  Tensors run(const Tensors& feeds = {}) { return run_step(only_job(), feeds); }
  template <std::convertible_to<std::string_view> Name>
  Tensors run(const Name& job, const Tensors& feeds = {}) {
    return run_step(job, feeds);
  }

  /// Runs a step on data that is already in shards, of any sizes that together fit the batch. A result with a
  /// row for each sample comes in shards of the same sizes, and any other as one.
  ShardedTensors run_sharded(const ShardedTensors& feeds) { return run_sharded(only_job(), feeds); }
  ShardedTensors run_sharded(std::string_view job, const ShardedTensors& feeds);

  /// Lets a job's flows run, and returns. Pushing, pulling and closing do that too.
  void start() { start(only_job()); }
  void start(std::string_view job);
  /// Starts a job's flows, and waits until they have ended: every source is exhausted or no longer read,
  /// every inlet is closed, and every item has got as far as a sink or an outlet. Flows run once in a
  /// session. When this returns or throws, none of the job's functions is running.
  void run_to_end() { run_to_end(only_job()); }
  void run_to_end(std::string_view job);

  /// Blocks while the inlet is full. Returns false, and drops the item, if nothing reads the inlet any more.
  /// Throws `Error` after `close`. Like `pull`, it wakes with a `RunError` if the session stops.
  template <class T>
  bool push(const Inlet<T>& inlet, std::type_identity_t<T> item) {
    std::optional<T> parcel(std::in_place, std::move(item));
    return exchange(detail::handle_of(inlet), &parcel);
  }
  /// Ends the inlet's stream.
  template <class T>
  void close(const Inlet<T>& inlet) {
    close_inlet(detail::handle_of(inlet));
  }
  /// Blocks until the outlet has an item. Returns nothing at the end of the stream.
  template <class T>
  std::optional<T> pull(const Outlet<T>& outlet) {
    std::optional<T> parcel;
    exchange(detail::handle_of(outlet), &parcel);
    return parcel;
  }

  /// A copy of a variable, after all the steps submitted so far. Throws `Error` if there is none of that
  /// name.
  Tensor get(std::string_view variable);
  /// Overwrites a variable, and every past version that `ssp` keeps of it, after those steps. Throws `Error`
  /// unless `value` has its shape and type.
  void set(std::string_view variable, const Tensor& value);
  /// The names of the variables, optimizer state included, in alphabetical order.
  std::vector<std::string> variables() const;
  /// The steps submitted so far, those of a loaded checkpoint included, and where they left the readers.
  Bookmark bookmark() { return bookmark(only_job()); }
  Bookmark bookmark(std::string_view job);

  /// Writes the variables, the `ssp` rings and the jobs' bookmarks, after all the steps submitted so far, and
  /// returns once they are on the disk. After a crash or an `Error`, `path` holds its old checkpoint or the
  /// new one, whole, and the session is unharmed.
  void save(const std::filesystem::path& path, const SaveOptions& options = {});
  /// The same, but steps wait only while the state is copied to host memory. A failure to write goes to the
  /// future. The next save or load, and the destructor, wait for the write.
  [[nodiscard]] std::future<void> save_async(const std::filesystem::path& path,
                                             const SaveOptions& options = {});
  /// Reads a checkpoint of any format, however it was laid out. Changes nothing if it throws `FormatError`,
  /// or an `Error` that lists what does not fit. A session that has stopped is then like a new one that
  /// loaded it, unless the call comes from one of the session's own functions.
  LoadReport load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// Runs `calls` in rank 0, and does nothing in other processes. Those take part by themselves in the steps,
  /// gets, sets and saves that it asks for, as they do when a stage asks.
  void lead(const std::function<void()>& calls);

  /// Stops the session as a failure would, once the running kernels and functions return. Does not block.
  void cancel();

  /// Records every firing from now on. Throws `Error` if the file cannot be opened, or a trace is on already;
  /// one that WEIR_TRACE began is ended instead. A later failure to write ends the trace and not the job.
  void start_trace(const TraceOptions& options);
  /// Completes the file, as destroying the session does.
  TraceOutcome stop_trace();
  /// Counters, which need no trace, and what each actor is waiting for. Never waits for an actor.
  Snapshot snapshot() const;

  /// The plans' memory in this process, with each shared variable counted once.
  std::size_t memory_bytes() const;

 private:
  detail::Keeper& keeper() const;
  std::string_view only_job() const;
  std::future<Tensors> submit_to(std::string_view job, const Tensors& feeds);

  Tensors run_step(std::string_view job, const Tensors& feeds);
  bool exchange(const detail::StageHandle& handle, void* parcel);
  void close_inlet(const detail::StageHandle& handle);

  std::unique_ptr<detail::Keeper> keeper_;
};

}  // namespace weir
