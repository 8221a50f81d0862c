// Usage: checkpoint_saver FOLDER ROWS STEPS [PROCESSES RANK PORT]
// Resumes the tally, and after each step saves it and prints the count of steps.
#include <iostream>
#include <string>

#include "checkpoints/tally.hpp"

int main(int argc, char** argv) {
  if (argc != 4 && argc != 7) return 2;
  try {
    weir::ClusterOptions cluster{.processes = 1};
    if (argc == 7)
      cluster = {.processes = std::stoi(argv[4]), .rank = std::stoi(argv[5]), .port = std::stoi(argv[6])};
    weir::Session session(support::tally_plan(std::stoll(argv[2]), /*in_quarters=*/argc == 7),
                          {.cluster = cluster});
    if (weir::has_checkpoint(argv[1])) session.load(argv[1]);
    for (std::int64_t left = std::stoll(argv[3]); left > 0; --left) {
      support::tally_step(session);
      if (left % 2 == 0) {
        session.save(argv[1]);
      } else {
        session.save_async(argv[1]).get();
      }
      std::cout << session.bookmark().steps << '\n' << std::flush;
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
