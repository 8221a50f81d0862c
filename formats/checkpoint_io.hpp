#pragma once

#include <weir/formats/outgoing_checkpoint.hpp>
#include <weir/formats/stored_checkpoint.hpp>

/// Checkpoints of every format.
namespace weir::detail {

/// Tells the format, and reads all but the elements. With `wanted`, it may leave out files that hold none of
/// that. Throws `FormatError`.
StoredCheckpoint open_checkpoint(const std::filesystem::path& path, const WantedBoxes* wanted = nullptr);

/// Returns once the checkpoint is on the disk. After an `Error`, or a crash of any of the crew, `path` has
/// its old checkpoint or the new one, and never a part.
void write_checkpoint(const std::filesystem::path& path, CheckpointFormat format,
                      const OutgoingCheckpoint& checkpoint, int threads, const Crew& crew = {});

}  // namespace weir::detail
