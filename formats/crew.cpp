#include <algorithm>
#include <exception>

#include <weir/formats/crew.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

// The last byte of a word.
enum class Ending : char { returned, error, format_error, run_error };

std::string with_ending(std::string text, Ending ending) {
  text.push_back(static_cast<char>(ending));
  return text;
}

Ending ending_of(const std::string& word) { return static_cast<Ending>(word.back()); }

std::string outcome_of(const Crew::Work& work) {
  try {
    return with_ending(work(), Ending::returned);
  } catch (const RunError& error) {
    return with_ending(error.what(), Ending::run_error);
  } catch (const FormatError& error) {
    return with_ending(error.what(), Ending::format_error);
  } catch (const std::exception& error) {
    return with_ending(error.what(), Ending::error);
  } catch (...) {
    return with_ending("it threw something that is not a std::exception", Ending::error);
  }
}

bool is_failure(const std::string& word) { return ending_of(word) != Ending::returned; }

// A `RunError` goes first, since it says that a process cannot go on.
[[noreturn]] void throw_failure_among(const std::vector<std::string>& words) {
  auto failed = std::ranges::find(words, Ending::run_error, ending_of);
  if (failed == words.end()) failed = std::ranges::find_if(words, is_failure);
  std::string text = failed->substr(0, failed->size() - 1);
  if (std::ranges::count(words, *failed) < std::ssize(words))
    text = fmt::format("rank {}: {}", failed - words.begin(), text);
  if (ending_of(*failed) == Ending::run_error) throw RunError(text);
  if (ending_of(*failed) == Ending::format_error) throw FormatError(text);
  throw Error(text);
}

}  // namespace

std::vector<std::string> Crew::each(const Work& work) const {
  if (size_ == 1) return {work()};
  std::vector<std::string> words = gather_(outcome_of(work));
  if (std::ranges::any_of(words, is_failure)) {
    // The exception may end this process, which the others must not hear of before they know the cause.
    outcome_of([this] { return gather_({}).front(); });
    throw_failure_among(words);
  }
  for (std::string& word : words) word.pop_back();
  return words;
}

std::string Crew::first(const Work& work) const {
  return each([&] { return rank_ == 0 ? work() : std::string(); }).front();
}

std::string word_of_numbers(const std::vector<std::uint64_t>& numbers) {
  std::string word(numbers.size() * sizeof(std::uint64_t), '\0');
  std::copy_n(reinterpret_cast<const char*>(numbers.data()), word.size(), word.data());
  return word;
}

std::vector<std::uint64_t> numbers_in_word(std::string_view word) {
  std::vector<std::uint64_t> numbers(word.size() / sizeof(std::uint64_t));
  std::copy_n(word.begin(), numbers.size() * sizeof(std::uint64_t), reinterpret_cast<char*>(numbers.data()));
  return numbers;
}

}  // namespace weir::detail
