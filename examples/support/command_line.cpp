#include "support/command_line.hpp"

#include <boost/program_options.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <iostream>

#include <weir/register/process.hpp>

namespace example {

namespace po = boost::program_options;

struct CommandLine::State {
  std::string program;
  std::string summary;
  po::options_description options{"Options", /*line_length=*/100};
  std::string positional_usage;
  std::function<void(std::vector<std::string>)> take_positional = [](const std::vector<std::string>& given) {
    if (!given.empty()) throw UsageError(fmt::format("\"{}\" is not an option", given.front()));
  };
};

CommandLine::CommandLine(std::string program, std::string summary)
    : state_(new State{std::move(program), std::move(summary)}) {
  state_->options.add_options()("help,h", "show this text");
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const char* name, bool& value, const char* help) {
  state_->options.add_options()(name, po::bool_switch(&value), help);
}

void CommandLine::number(const char* name, std::int64_t& value, std::int64_t least, std::int64_t most,
                         const char* help) {
  const auto check = [=](std::int64_t given) {
    if (given >= least && given <= most) return;
    throw UsageError(fmt::format("--{} must be from {} to {}, not {}", name, least, most, given));
  };
  state_->options.add_options()(name, po::value(&value)->value_name("N")->notifier(check), help);
}

void CommandLine::real(const char* name, double& value, double least, double most, const char* help) {
  const auto check = [=](double given) {
    if (given >= least && given <= most) return;
    throw UsageError(fmt::format("--{} must be from {} to {}, not {}", name, least, most, given));
  };
  state_->options.add_options()(name, po::value(&value)->value_name("X")->notifier(check), help);
}

void CommandLine::text(const char* name, const char* placeholder, std::string& value, const char* help,
                       const std::vector<std::string>& choices) {
  const auto check = [=](const std::string& given) {
    if (choices.empty() || std::ranges::find(choices, given) != choices.end()) return;
    throw UsageError(fmt::format("--{} must be {}, not \"{}\"", name, fmt::join(choices, " or "), given));
  };
  state_->options.add_options()(name, po::value(&value)->value_name(placeholder)->notifier(check), help);
}

void CommandLine::positional(std::string usage, std::vector<std::string>& values, std::size_t least,
                             std::size_t most) {
  state_->positional_usage = " " + usage;
  state_->take_positional = [&values, least, most, usage = std::move(usage)](std::vector<std::string> given) {
    if (given.size() < least || given.size() > most) {
      throw UsageError(fmt::format("too {} arguments for {}", given.size() < least ? "few" : "many", usage));
    }
    values = std::move(given);
  };
}

int CommandLine::run(int argc, const char* const* argv, const std::function<void()>& body) {
  const auto wrong_usage = [&](const std::exception& error) {
    std::cerr << fmt::format("{0}: {1}\nSee {0} --help.\n", state_->program, error.what());
    return 2;
  };
  try {
    if (weir::this_process().rank != 0 && std::freopen("/dev/null", "w", stdout) == nullptr)
      throw std::runtime_error("cannot open /dev/null");
    const po::parsed_options parsed = po::command_line_parser(argc, argv).options(state_->options).run();
    po::variables_map given;
    po::store(parsed, given);
    if (given.contains("help")) {
      std::cout << "Usage: " << state_->program << " [OPTIONS]" << state_->positional_usage << '\n'
                << state_->summary << "\n\n"
                << state_->options;
      return 0;
    }
    po::notify(given);
    state_->take_positional(po::collect_unrecognized(parsed.options, po::include_positional));
    body();
    return 0;
  } catch (const po::error& error) {
    return wrong_usage(error);
  } catch (const UsageError& error) {
    return wrong_usage(error);
  } catch (const std::exception& error) {
    std::cerr << state_->program << ": " << error.what() << '\n';
    return 1;
  }
}

}  // namespace example
