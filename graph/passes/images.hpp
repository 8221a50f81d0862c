#pragma once

#include <weir/graph/graph.hpp>

/// The passes for convolutional models, in the order in which they run, after sharding. Each gives back the
/// very graph that it was given if that has no operator on images.
namespace weir::detail {

/// Runs a CPU's convolutions in NHWC, with all that lies between them, and transposes where such a run of
/// operators begins and ends.
GraphPtr keep_channels_last(const GraphPtr& graph);

/// Folds into a convolution its bias, and a batch norm that is not being trained.
GraphPtr fold_into_convolutions(const GraphPtr& graph);

/// Lets convolutions and batch norms apply the addition and the ReLU after them, and their gradients the ones
/// before them.
GraphPtr fuse_images(const GraphPtr& graph);

/// Packs each version of a filter once, where a CPU will read it several times.
GraphPtr pack_filters(const GraphPtr& graph);

bool works_on_images(const Node& node);

}  // namespace weir::detail
