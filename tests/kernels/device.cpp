#include "device.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <random>
#include <string>

#include <weir/kernels/cpu/backend.hpp>
#include <weir/kernels/cuda/plugin.hpp>
#include <weir/register/environment.hpp>

namespace weir::kernel_tests {
namespace {

// Regions and their guards, gathered into one allocation on the GPU.
class Mirror {
 public:
  Mirror(const std::vector<Region*>& regions, bool aligns) {
    for (const Region* region : regions) {
      if (region->data == nullptr) continue;
      std::size_t& bytes = pieces_[region->data].bytes;
      bytes = std::max(bytes, guard_bytes + region->bytes() + guard_bytes);
    }
    for (auto& [data, piece] : pieces_) {
      const std::size_t shift = aligns ? 0 : reinterpret_cast<std::uintptr_t>(data) % memory_alignment;
      piece.offset = (image_.size() / memory_alignment + 1) * memory_alignment + shift;
      image_.resize(piece.offset);
      image_.append(reinterpret_cast<const char*>(data - guard_bytes), piece.bytes);
    }
    memory_ = tested_backend().allocate(tested_device(), image_.size());
    for (Region* region : regions) {
      if (region->data != nullptr) region->data = memory_.get() + pieces_[region->data].offset + guard_bytes;
    }
  }

  // What the GPU's memory holds after `work`, which always starts from the same contents.
  std::string after(detail::Stream& stream, const std::function<void()>& work) const {
    std::string result(image_.size(), 0);
    stream.copy(memory_.get(), reinterpret_cast<const std::byte*>(image_.data()), image_.size());
    work();
    stream.copy(reinterpret_cast<std::byte*>(result.data()), memory_.get(), result.size());
    stream.synchronize();
    return result;
  }

  void write_back(const std::string& result) const {
    for (const auto& [data, piece] : pieces_)
      std::memcpy(data - guard_bytes, &result[piece.offset], piece.bytes);
  }

 private:
  struct Piece {
    std::size_t offset = 0;
    std::size_t bytes = 0;
  };

  std::map<std::byte*, Piece> pieces_;
  std::string image_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace

Device tested_device() {
  return detail::environment("WEIR_TEST_DEVICE") == "cuda" ? Device{.kind = Device::Kind::cuda} : Device{};
}

// Never destroyed, because NVIDIA's libraries may shut down first.
detail::Backend& tested_backend() {
  static detail::Backend* const backend =
      (tested_device().is_cpu() ? detail::make_cpu_backend() : detail::make_cuda_backend()).release();
  return *backend;
}

void run_on_tested_device(const std::vector<Region*>& regions,
                          const std::function<void(detail::Stream&)>& enqueue) {
  const std::unique_ptr<detail::Stream> stream = tested_backend().make_stream(tested_device());
  if (tested_device().is_cpu()) {
    enqueue(*stream);
    return;
  }
  static std::mt19937 random(1);
  const Mirror mirror(regions, /*aligns=*/random() % 2 == 0);
  const auto work = [&] { enqueue(*stream); };
  const std::string result = mirror.after(*stream, work);
  if (random() % 8 == 0) {
    const std::unique_ptr<detail::Recording> recording = stream->capture(work);
    const bool replay_agrees = mirror.after(*stream, [&] { recording->replay(); }) == result;
    REQUIRE(replay_agrees);
  }
  mirror.write_back(result);
}

}  // namespace weir::kernel_tests
