#pragma once

#include <weir/formats/outgoing_checkpoint.hpp>
#include <weir/formats/stored_checkpoint.hpp>

/// weir's own format. Each process of a save writes its parts under a new name, and then rank 0 replaces the
/// manifest: that one rename is the moment at which the old checkpoint gives way to the new.
namespace weir::detail {

StoredCheckpoint open_checkpoint_folder(const std::filesystem::path& folder, const WantedBoxes* wanted);
void write_checkpoint_folder(const std::filesystem::path& folder, const OutgoingCheckpoint& checkpoint,
                             int threads, const Crew& crew);

}  // namespace weir::detail
