#pragma once

#include <deque>
#include <string>

#include "child.hpp"

namespace support {

/// A new network namespace, with its loopback up. It has no name, so the kernel removes it with the last
/// process that uses it, however a test ends.
class Namespace {
 public:
  /// Why there can be none here, or nothing.
  static std::string obstacle();

  Namespace();
  Namespace(const Namespace&) = delete;
  Namespace& operator=(const Namespace&) = delete;
  ~Namespace();

  int descriptor() const { return descriptor_; }
  /// Runs `ip` inside. Throws if that fails.
  void ip(const Words& arguments) const;

 private:
  int descriptor_;
};

/// Hosts on a bridge, which is in a namespace too, so the machine's own network is untouched.
class Network {
 public:
  explicit Network(int hosts);

  static std::string address_of(int host) { return "10.0.0." + std::to_string(host + 1); }
  const Namespace& host(int number) const { return hosts_.at(static_cast<std::size_t>(number)); }
  /// At the bridge's end, so that packets are lost without a word.
  void unplug(int host) const;

 private:
  Namespace bridge_;
  std::deque<Namespace> hosts_;
};

}  // namespace support
