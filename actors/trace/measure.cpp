#include <algorithm>
#include <map>
#include <tuple>

#include <weir/actors/trace/analysis.hpp>
#include <weir/actors/trace/critical_path.hpp>
#include <weir/actors/trace/histogram.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/ranking.hpp>
#include <weir/actors/trace/wording.hpp>

namespace weir::detail::trace {
namespace {

using Shares = std::map<std::string, TraceSummary::Share>;

struct NodeTally {
  double busy = 0;
  Nanoseconds longest_part = 0;
  Histogram firings;
  Histogram latency;
  std::vector<Histogram> kernels;
  std::map<std::pair<WaitCause, std::uint32_t>, double> waits;
};

struct RegisterTally {
  void move(Nanoseconds time, std::uint64_t to) {
    area +=
        seconds(std::max<Nanoseconds>(time - since, 0)) * static_cast<double>(std::exchange(occupancy, to));
    since = std::max(since, time);
    peak = std::max(peak, to);
  }

  Nanoseconds since = 0;
  std::uint64_t occupancy = 0;
  std::uint64_t peak = 0;
  double area = 0;
};

double total_of(const Histogram& times) { return times.spread().mean * static_cast<double>(times.count()); }

void add_share(Shares& shares, const std::string& name, const Histogram& times) {
  if (times.count() == 0) return;
  TraceSummary::Share& share = shares.try_emplace(name, TraceSummary::Share{name}).first->second;
  share.count += times.count();
  share.seconds += total_of(times);
}

std::vector<TraceSummary::Share> largest_first(const Shares& shares) {
  std::vector<TraceSummary::Share> sorted;
  sorted.reserve(shares.size());
  for (const auto& entry : shares) sorted.push_back(entry.second);
  rank(sorted, &TraceSummary::Share::seconds);
  return sorted;
}

class Tally {
 public:
  explicit Tally(const Recording& recording)
      : recording_(recording),
        header_(recording.header),
        ledger_(header_, recording.begin),
        nodes_(header_.nodes_size()),
        registers_(header_.registers_size()),
        steps_(header_.jobs_size()),
        direct_steps_(header_.jobs_size()),
        path_(ledger_.board(), recording.begin) {
    for (std::uint32_t reg = 0; reg < registers_.size(); ++reg)
      registers_[reg].move(recording.begin, ledger_.occupancy(reg));
    for (const Board::Actor& actor : ledger_.board().actors)
      nodes_[actor.node_number].kernels.resize(actor.node->kernels_size());
    recording.for_each_run([&](const Run& run) { add(run); });
    for (std::uint32_t actor = 0; actor < ledger_.board().actors.size(); ++actor)
      add(actor, ledger_.close(actor, recording.end));
    for (RegisterTally& reg : registers_) reg.move(recording.end, 0);
  }

  Analysis analysis() const {
    Analysis analysis;
    TraceSummary& summary = analysis.summary;
    summary.wall_seconds = wall();
    summary.dropped_firings = recording_.dropped_firings;
    summary.defect = recording_.defect;
    for (int node = 0; node < header_.nodes_size(); ++node)
      summary.firings += summary.actors.emplace_back(actor_of(node)).firings;
    for (const NodeTally& node : nodes_) analysis.longest_part.push_back(node.longest_part);
    summary.caveat = caveat();
    add_streams(summary);
    add_registers(summary);
    add_latencies(summary);
    add_shares(summary);
    path_.follow(header_, analysis);
    return analysis;
  }

 private:
  double wall() const { return seconds(recording_.end - recording_.begin); }

  std::string caveat() const {
    const std::string consequence =
        ", so items cannot be matched with steps, and the verdict and the predictions are unreliable";
    if (std::ranges::any_of(header_.jobs(), &Job::has_unlinked_steps))
      return "a job has several job.steps" + consequence;
    return has_mixed_steps_ ? "the program ran steps between those of a job.steps" + consequence : "";
  }

  // Both stages of a `job.steps` count steps on one side and items on the other, and must agree on the
  // difference.
  void match_steps(const Node& node, const Run& run) {
    const Host& host = host_of(header_, node);
    if (run.takes == 0 || host.kind() == Host::PROGRAM || host.process() > 0) return;
    std::optional<std::uint64_t>& direct = direct_steps_[node.job()];
    if (node.kind() == Node::SUBMIT) direct = run.gives_before - run.takes_before;
    if (node.kind() == Node::AWAIT && direct)
      has_mixed_steps_ |= *direct != run.takes_before - run.gives_before;
  }

  void add(const Run& run) {
    const Account& account = ledger_.post(run);
    const Board::Actor& actor = ledger_.board().actors[run.actor];
    NodeTally& node = nodes_[actor.node_number];
    add(run.actor, account.waits);
    node.busy += seconds(run.duration);
    if (run.is_partial) node.longest_part = std::max(node.longest_part, run.duration);
    match_steps(*actor.node, run);
    for_each_firing(run, [&](const Lap& firing) { node.firings.add(firing.duration); });
    for_each_kernel(run, actor.node->kernels_size(), [&](int kernel, Nanoseconds, Nanoseconds duration) {
      node.kernels[kernel].add(duration);
    });
    if (actor.is_sink && actor.node->firings_per_step() == 0 && run.firings > 0 && account.origin)
      node.latency.add(run.end() - *account.origin, run.firings);
    if (account.step_origin) steps_[actor.node->job()].add(run.end() - *account.step_origin);
    for (const Account::Level& level : account.levels)
      registers_[level.reg].move(std::min(run.end(), recording_.end), level.occupancy);
    path_.add(run, account);
  }

  void add(std::uint32_t actor, std::span<const Wait> waits) {
    for (const Wait& wait : waits) {
      const Nanoseconds time = std::min(wait.end, recording_.end) - wait.begin;
      if (time > 0)
        nodes_[ledger_.board().actors[actor].node_number].waits[{wait.cause, wait.subject}] += seconds(time);
    }
  }

  TraceSummary::Actor actor_of(int number) const {
    const Node& node = header_.nodes(number);
    const NodeTally& tally = nodes_[number];
    const double replicas = node.replicas();
    TraceSummary::Actor actor{.name = node.name(),
                              .where = node.where(),
                              .stream = host_of(header_, node).name(),
                              .replicas = static_cast<int>(node.replicas()),
                              .firings = tally.firings.count(),
                              .busy_seconds = tally.busy / replicas,
                              .firing = tally.firings.spread()};
    if (node.kind() == Node::SUBMIT || node.kind() == Node::PACK || is_on_link(node))
      actor.transfer_seconds = actor.busy_seconds;
    for (int kernel = 0; kernel < node.kernels_size(); ++kernel) {
      if (node.kernels(kernel).is_transfer()) actor.transfer_seconds += total_of(tally.kernels[kernel]);
    }
    for (const auto& [key, time] : tally.waits)
      actor.waits.push_back({key.first, subject_name(header_, key.first, key.second), time / replicas});
    rank(actor.waits, &TraceSummary::Wait::seconds);
    return actor;
  }

  // The threads that only submit steps and wait for them have no work to be idle from.
  void add_streams(TraceSummary& summary) const {
    // A longer name has the higher number.
    const auto place = [&](std::uint32_t number) {
      const Host& host = header_.hosts(static_cast<int>(number));
      const bool is_device = host.kind() == Host::DEVICE;
      const std::string name = is_device ? host.name() : "";
      return std::tuple(!is_device, name.substr(0, name.find(':')), name.size(), name, number);
    };
    std::map<decltype(place(0)), TraceSummary::Stream> streams;
    for (int number = 0; const TraceSummary::Actor& actor : summary.actors) {
      const Node& node = header_.nodes(number++);
      const Host& host = host_of(header_, node);
      if (host.kind() == Host::PROGRAM || node.kind() == Node::SUBMIT || node.kind() == Node::AWAIT) continue;
      TraceSummary::Stream& stream =
          streams
              .try_emplace(place(node.host()),
                           TraceSummary::Stream{host.name(), static_cast<int>(host.threads())})
              .first->second;
      stream.busy_seconds += actor.busy_seconds * actor.replicas / stream.threads;
      stream.transfer_seconds += actor.transfer_seconds * actor.replicas / stream.threads;
      stream.bubble = wall() > 0 ? std::max(1 - stream.busy_seconds / wall(), 0.0) : 0;
    }
    for (auto& entry : streams) summary.streams.push_back(std::move(entry.second));
  }

  void add_registers(TraceSummary& summary) const {
    for (int number = 0; const RegisterTally& tally : registers_) {
      const Register& reg = header_.registers(number++);
      if (reg.kind() != Register::RESULTS)
        summary.registers.push_back(
            {reg.name(), reg.depth(), wall() > 0 ? tally.area / wall() : 0, tally.peak});
    }
  }

  void add_latencies(TraceSummary& summary) const {
    for (int job = 0; job < header_.jobs_size(); ++job) {
      const std::string name = header_.jobs_size() > 1 ? header_.jobs(job).name() + "/step" : "step";
      if (steps_[job].count() > 0) summary.latencies.push_back({name, steps_[job].spread()});
    }
    for (int node = 0; node < header_.nodes_size(); ++node) {
      if (nodes_[node].latency.count() > 0)
        summary.latencies.push_back({header_.nodes(node).name(), nodes_[node].latency.spread()});
    }
  }

  void add_shares(TraceSummary& summary) const {
    Shares ranges;
    Shares kernels;
    for (int number = 0; const NodeTally& tally : nodes_) {
      const Node& node = header_.nodes(number++);
      const auto add_to_ranges = [&](std::string_view innermost, const Histogram& times) {
        for (const std::string_view range : enclosing_ranges(innermost))
          add_share(ranges, describe_range(range, node), times);
      };
      add_to_ranges(node.range(), tally.firings);
      for (int kernel = 0; kernel < node.kernels_size(); ++kernel) {
        add_to_ranges(node.kernels(kernel).range(), tally.kernels[kernel]);
        add_share(kernels, node.kernels(kernel).signature(), tally.kernels[kernel]);
      }
    }
    summary.ranges = largest_first(ranges);
    summary.kernels = largest_first(kernels);
  }

  const Recording& recording_;
  const Header& header_;
  Ledger ledger_;
  std::vector<NodeTally> nodes_;
  std::vector<RegisterTally> registers_;
  std::vector<Histogram> steps_;                            // For each job.
  std::vector<std::optional<std::uint64_t>> direct_steps_;  // For each job.
  bool has_mixed_steps_ = false;
  CriticalPath path_;
};

}  // namespace

Analysis measure(const Recording& recording) { return Tally(recording).analysis(); }

}  // namespace weir::detail::trace
