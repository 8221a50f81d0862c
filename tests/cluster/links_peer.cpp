// A process for the tests of the links to kill and to freeze. It joins, prints its clock's offset in
// seconds, gathers once its input ends, and prints how that went.

#include <sys/prctl.h>

#include <chrono>
#include <csignal>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include <weir/actors/cluster/links.hpp>

namespace {

struct Sink : weir::detail::Links::Receiver {
  std::byte* place_for(int /*from*/, std::size_t bytes) override {
    region.resize(bytes);
    return reinterpret_cast<std::byte*>(region.data());
  }

  std::string region;
};

}  // namespace

int main(int argc, char** argv) try {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::vector<std::string> words(argv + 1, argv + argc);
  Sink sink;
  weir::detail::Links links({.processes = std::stoi(words.at(0)),
                             .rank = std::stoi(words.at(1)),
                             .address = "127.0.0.1",
                             .port = std::stoi(words.at(2)),
                             .secret = words.at(3),
                             .start_timeout = std::chrono::seconds(60),
                             .timeout = std::chrono::milliseconds(std::stoi(words.at(4)))});
  links.add(&sink);
  links.open({});
  std::cout << std::chrono::round<std::chrono::seconds>(links.clock_offset()).count() << '\n' << std::flush;
  std::cin.get();
  links.gather("");
  std::cout << "gathered\n";
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
