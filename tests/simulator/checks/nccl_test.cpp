#include <nccl.h>

#include <algorithm>
#include <array>
#include <utility>

#include "simulator/checks/bench.hpp"
#include "simulator/processes.hpp"

namespace weir::simulator {
namespace {

using Pair = std::array<ncclComm_t, 2>;

ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress && ncclCommGetAsyncError(comm, &state) == ncclSuccess) {
  }
  return state;
}

// Two GPUs, with {1, 2, 3, 4} on the first and ten times that on the second.
struct TwoRanks : Bench {
  TwoRanks() : Bench({.devices = 2, .patience = std::chrono::milliseconds(20)}) {}
  ~TwoRanks() { abort(); }

  Pair connect(int blocking = 1, int second_device = 1) {
    ncclUniqueId id{};
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    Pair pair{};
    ncclGroupStart();
    for (const int rank : {0, 1}) {
      cudaSetDevice(rank * second_device);
      ncclCommInitRankConfig(&pair.at(rank), 2, id, rank, &config);
    }
    if (ncclGroupEnd() == ncclInProgress) std::ranges::for_each(pair, state_of);
    alive.insert(alive.end(), pair.begin(), pair.end());
    return pair;
  }

  void abort() {
    ncclGroupStart();
    for (ncclComm_t comm : std::exchange(alive, {})) ncclCommAbort(comm);
    ncclGroupEnd();
  }

  ncclResult_t add(const Pair& pair, int rank, std::size_t count = 4,
                   ncclDataType_t type = ncclFloat32) const {
    return ncclAllReduce(data.at(rank), data.at(rank), count, type, ncclSum, pair.at(rank), streams.at(rank));
  }

  std::vector<float> values(int rank) const { return download(data.at(rank), 4, streams.at(rank)); }

  std::array<float*, 2> data{upload({1, 2, 3, 4}, 0), upload({10, 20, 30, 40}, 1)};
  std::array<cudaStream_t, 2> streams{stream(0), stream(1)};
  std::vector<ncclComm_t> alive;
};

}  // namespace

TEST_CASE_FIXTURE(TwoRanks, "collectives in the same order on both ranks give their results") {
  const Pair pair = connect();
  for (const int rank : {0, 1}) {
    float* own = data.at(rank);
    ncclReduceScatter(own, own + std::ptrdiff_t{2} * rank, 2, ncclFloat32, ncclSum, pair.at(rank),
                      streams.at(rank));
    ncclAllGather(own + std::ptrdiff_t{2} * rank, own, 2, ncclFloat32, pair.at(rank), streams.at(rank));
    ncclReduce(own, own, 1, ncclFloat32, ncclSum, 1, pair.at(rank), streams.at(rank));
    ncclBroadcast(own, own + 3, 1, ncclFloat32, 1, pair.at(rank), streams.at(rank));
  }
  CHECK(values(0) == std::vector<float>{11, 22, 33, 22});
  CHECK(values(1) == std::vector<float>{22, 22, 33, 22});
}

TEST_CASE_FIXTURE(TwoRanks, "collectives in different orders on one communicator are caught") {
  const Pair pair = connect();
  add(pair, 0);
  ncclBroadcast(data[0], data[0], 4, ncclFloat32, 0, pair[0], streams[0]);
  CHECK(ncclBroadcast(data[1], data[1], 4, ncclFloat32, 0, pair[1], streams[1]) != ncclSuccess);
  CHECK(violation() == doctest::Contains("different orders"));
}

TEST_CASE_FIXTURE(TwoRanks, "two communicators work in one order and deadlock in two") {
  const Pair first = connect();
  const Pair second = connect();
  const auto add_both = [&](int rank, const Pair& earlier, const Pair& later) {
    add(earlier, rank);
    add(later, rank);
  };
  add_both(0, first, second);
  add_both(1, first, second);
  CHECK(values(0) == std::vector<float>{22, 44, 66, 88});
  CHECK(violation() == "");
  add_both(0, first, second);
  add_both(1, second, first);
  CHECK(cudaStreamSynchronize(streams[0]) != cudaSuccess);
  CHECK(violation() == doctest::Contains("deadlock"));
}

TEST_CASE_FIXTURE(TwoRanks, "two communicators need one order even on streams of their own") {
  const Pair first = connect();
  const Pair second = connect();
  const std::array<float*, 2> more{upload({1}, 0), upload({2}, 1)};
  const std::array<cudaStream_t, 2> others{stream(0), stream(1)};
  const auto add_more = [&](int rank) {
    ncclAllReduce(more.at(rank), more.at(rank), 1, ncclFloat32, ncclSum, second.at(rank), others.at(rank));
  };
  add(first, 0);
  add_more(0);
  SUBCASE("in one order") {
    add(first, 1);
    add_more(1);
    CHECK(download(more[0], 1, others[0]) == std::vector<float>{3});
    CHECK(violation() == "");
  }
  SUBCASE("in two") {
    add_more(1);
    add(first, 1);
    CHECK(cudaStreamSynchronize(others[0]) != cudaSuccess);
    CHECK(violation() == doctest::Contains("deadlock"));
  }
}

TEST_CASE_FIXTURE(TwoRanks, "the first group between two ranks starts only when both have come") {
  const Pair pair = connect(0);
  CHECK(add(pair, 0) == ncclInProgress);
  SUBCASE("the other comes") {
    add(pair, 1);
    CHECK(state_of(pair[0]) == ncclSuccess);
    CHECK(state_of(pair[1]) == ncclSuccess);
    add(pair, 0);
    CHECK(state_of(pair[0]) == ncclSuccess);
    CHECK(violation() == "");
  }
  SUBCASE("it never does") {
    CHECK(state_of(pair[0]) != ncclSuccess);
    CHECK(violation() == doctest::Contains("hangs as it connects"));
  }
}

TEST_CASE_FIXTURE(TwoRanks, "a process cannot copy from the GPU of another") {
  split_into_processes({0, 1});
  float* theirs = upload({5}, 1);
  cudaMemcpyAsync(data[0], theirs, sizeof(float), cudaMemcpyDefault, streams[0]);
  CHECK(violation() == doctest::Contains("in another process"));
}

TEST_CASE_FIXTURE(TwoRanks, "two ranks that both send first pass only in groups") {
  const Pair pair = connect();
  const auto swap_halves = [&](bool is_grouped) {
    for (const int rank : {0, 1}) {
      if (is_grouped) ncclGroupStart();
      ncclSend(data.at(rank), 2, ncclFloat32, 1 - rank, pair.at(rank), streams.at(rank));
      ncclRecv(data.at(rank) + 2, 2, ncclFloat32, 1 - rank, pair.at(rank), streams.at(rank));
      if (is_grouped) ncclGroupEnd();
    }
    return values(0);
  };
  CHECK(swap_halves(true) == std::vector<float>{1, 2, 10, 20});
  CHECK(violation() == "");
  swap_halves(false);
  CHECK(violation() == doctest::Contains("deadlock"));
}

TEST_CASE_FIXTURE(TwoRanks, "the stand-in for NCCL refuses what the library forbids") {
  const Pair pair = connect();
  const char* expected = "calls differ";
  SUBCASE("different counts") {
    add(pair, 0);
    add(pair, 1, 3);
  }
  SUBCASE("different types") {
    add(pair, 0);
    add(pair, 1, 4, ncclInt32);
  }
  SUBCASE("a send without a receive") {
    ncclSend(data[0], 4, ncclFloat32, 1, pair[0], streams[0]);
    cudaStreamSynchronize(streams[0]);
    expected = "a call that never came";
  }
  SUBCASE("two ranks on one GPU") {
    connect(1, 0);
    expected = "duplicate GPU";
  }
  SUBCASE("a call after an abort") {
    abort();
    add(pair, 0);
    expected = "aborted";
  }
  SUBCASE("a buffer of another GPU") {
    ncclSend(data[1], 4, ncclFloat32, 1, pair[0], streams[0]);
    expected = "buffer that is not on its device";
  }
  SUBCASE("a stream of another GPU") {
    ncclSend(data[0], 4, ncclFloat32, 1, pair[0], streams[1]);
    expected = "stream is not on";
  }
  SUBCASE("an overlap that is not in place") {
    ncclAllGather(data[1], data[1], 2, ncclFloat32, pair[1], streams[1]);
    expected = "overlaps";
  }
  SUBCASE("a call while the last is in progress") {
    const Pair patient = connect(0);
    CHECK(add(patient, 0) == ncclInProgress);
    add(patient, 0);
    expected = "before its last call";
  }
  CHECK(violation() == doctest::Contains(expected));
}

TEST_CASE_FIXTURE(TwoRanks, "a group is on its streams only once it has ended and been polled") {
  const Pair pair = connect(0);
  ncclGroupStart();
  add(pair, 0);
  add(pair, 1);
  CHECK(values(0) == std::vector<float>{1, 2, 3, 4});
  CHECK(ncclGroupEnd() == ncclInProgress);
  CHECK(values(0) == std::vector<float>{1, 2, 3, 4});
  CHECK(state_of(pair[0]) == ncclSuccess);
  CHECK(state_of(pair[1]) == ncclSuccess);
  CHECK(values(0) == std::vector<float>{11, 22, 33, 44});
}

TEST_CASE_FIXTURE(TwoRanks, "an injected error of NCCL holds its streams until the abort") {
  const Pair pair = connect();
  inject_nccl_error(1);
  ncclGroupStart();
  add(pair, 0);
  add(pair, 1);
  CHECK(ncclGroupEnd() == ncclSuccess);
  CHECK(cudaStreamQuery(streams[0]) == cudaErrorNotReady);
  CHECK(state_of(pair[1]) == ncclRemoteError);
  SUBCASE("aborted") {
    abort();
    CHECK(values(0) == std::vector<float>{1, 2, 3, 4});
    CHECK(violation() == "");
  }
  SUBCASE("left alone") {
    CHECK(cudaStreamSynchronize(streams[0]) != cudaSuccess);
    CHECK(violation() == doctest::Contains("a wait hangs"));
  }
}

}  // namespace weir::simulator
