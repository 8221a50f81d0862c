#include "network.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

namespace support {
namespace {

// Only the thread that makes it moves into it.
int open_new_namespace() {
  int descriptor = -1;
  std::thread([&] {
    if (unshare(CLONE_NEWNET) == 0) descriptor = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
  }).join();
  if (descriptor < 0)
    throw std::runtime_error("only root may make a network namespace, and not in every container");
  return descriptor;
}

std::string port_of(int host) { return fmt::format("port{}", host); }

}  // namespace

std::string Namespace::obstacle() {
  try {
    const Network trial(1);
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

Namespace::Namespace() : descriptor_(open_new_namespace()) { ip({"link", "set", "lo", "up"}); }

Namespace::~Namespace() { close(descriptor_); }

void Namespace::ip(const Words& arguments) const {
  Child child(Words{"ip"} + arguments, {.network = descriptor_});
  if (child.wait() != 0)
    throw std::runtime_error(fmt::format("ip {}: {}", fmt::join(arguments, " "), child.err()));
}

Network::Network(int hosts) {
  bridge_.ip({"link", "add", "name", "hub", "up", "type", "bridge"});
  for (int number = 0; number < hosts; ++number) {
    const Namespace& host = hosts_.emplace_back();
    bridge_.ip({"link", "add", "name", port_of(number), "master", "hub", "up", "type", "veth", "peer", "name",
                "eth0", "netns", fmt::format("/proc/{}/fd/{}", getpid(), host.descriptor())});
    host.ip({"address", "add", address_of(number) + "/24", "dev", "eth0"});
    host.ip({"link", "set", "eth0", "up"});
  }
}

void Network::unplug(int host) const { bridge_.ip({"link", "set", port_of(host), "down"}); }

}  // namespace support
