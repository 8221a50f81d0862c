#pragma once

/// All of weir's public interface.

#include <weir/actors/session.hpp>
#include <weir/actors/trace.hpp>
#include <weir/formats/idx.hpp>
#include <weir/formats/image.hpp>
#include <weir/formats/npy.hpp>
#include <weir/formats/ofrecord.hpp>
#include <weir/formats/safetensors.hpp>
#include <weir/graph/compile.hpp>
#include <weir/graph/custom.hpp>
#include <weir/graph/data.hpp>
#include <weir/graph/evaluate.hpp>
#include <weir/graph/flows.hpp>
#include <weir/graph/job.hpp>
#include <weir/graph/losses.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/primitives.hpp>
#include <weir/graph/quantization.hpp>
#include <weir/graph/random.hpp>
#include <weir/graph/shapes.hpp>
#include <weir/graph/transformer.hpp>
#include <weir/graph/vision.hpp>
#include <weir/kernels/cores.hpp>
#include <weir/register/dlpack.hpp>
#include <weir/register/error.hpp>
#include <weir/register/serializer.hpp>
