#pragma once

#include <dnnl.hpp>

// All that differs between oneDNN 2 and 3. Primitives are described in the terms of version 3, and take their
// scratch memory from the caller.
namespace weir::detail::cpu_kernels::onednn {

inline dnnl::primitive_attr own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

#if DNNL_VERSION_MAJOR >= 3

using PoolingForward = dnnl::pooling_forward;
using PoolingBackward = dnnl::pooling_backward;

inline dnnl::memory::dims sizes_of(const dnnl::memory::desc& array) { return array.get_dims(); }

template <class Primitive>
auto forward(const dnnl::engine& engine, const dnnl::primitive_attr& attributes, const auto&... operation) {
  return typename Primitive::primitive_desc(engine, operation..., attributes);
}

template <class Primitive>
auto backward(const dnnl::engine& engine, const auto& hint, const auto&... operation) {
  return typename Primitive::primitive_desc(engine, operation..., hint, own_scratchpad());
}

inline auto batch_norm_forward(const dnnl::engine& engine, const dnnl::memory::desc& x, float epsilon,
                               dnnl::normalization_flags flags) {
  return forward<dnnl::batch_normalization_forward>(engine, own_scratchpad(),
                                                    dnnl::prop_kind::forward_training, x, x, epsilon, flags);
}

inline auto batch_norm_backward(const dnnl::engine& engine, const dnnl::memory::desc& x, float epsilon,
                                dnnl::normalization_flags flags) {
  return backward<dnnl::batch_normalization_backward>(engine, batch_norm_forward(engine, x, epsilon, flags),
                                                      dnnl::prop_kind::backward, x, x, x, epsilon, flags);
}

#else

using PoolingForward = dnnl::pooling_v2_forward;
using PoolingBackward = dnnl::pooling_v2_backward;

inline dnnl::memory::dims sizes_of(const dnnl::memory::desc& array) { return array.dims(); }

template <class Primitive>
auto forward(const dnnl::engine& engine, const dnnl::primitive_attr& attributes, const auto&... operation) {
  return typename Primitive::primitive_desc(typename Primitive::desc(operation...), attributes, engine);
}

template <class Primitive>
auto backward(const dnnl::engine& engine, const auto& hint, const auto&... operation) {
  return typename Primitive::primitive_desc(typename Primitive::desc(operation...), own_scratchpad(), engine,
                                            hint);
}

inline auto batch_norm_forward(const dnnl::engine& engine, const dnnl::memory::desc& x, float epsilon,
                               dnnl::normalization_flags flags) {
  return forward<dnnl::batch_normalization_forward>(engine, own_scratchpad(),
                                                    dnnl::prop_kind::forward_training, x, epsilon, flags);
}

inline auto batch_norm_backward(const dnnl::engine& engine, const dnnl::memory::desc& x, float epsilon,
                                dnnl::normalization_flags flags) {
  return backward<dnnl::batch_normalization_backward>(engine, batch_norm_forward(engine, x, epsilon, flags),
                                                      dnnl::prop_kind::backward, x, x, epsilon, flags);
}

#endif

}  // namespace weir::detail::cpu_kernels::onednn
