#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <utility>

#include <weir/kernels/cuda/packs.cuh>
#include <weir/kernels/gelu.hpp>

// formulas.inl, with the vocabulary that it asks for, on packs.
namespace weir::detail::cuda_kernels::formulas {

/// The value type of the formulas for integers. It wraps around, and remembers a division by zero.
struct Whole {
  Whole() = default;
  __device__ explicit Whole(std::int64_t number, bool undefined = false)
      : value(number), is_undefined(undefined) {}

  __device__ Whole operator+(Whole other) const { return with(other, Plus{}(value, other.value)); }
  __device__ Whole operator*(Whole other) const { return with(other, Times{}(value, other.value)); }
  __device__ Whole operator-() const { return *this * Whole(-1); }
  __device__ Whole operator-(Whole other) const { return *this + -other; }
  __device__ Whole operator/(Whole other) const {
    if (other.value == 0) return Whole(0, true);
    return other.value == -1 ? *this * other : with(other, value / other.value);
  }
  __device__ bool operator==(Whole other) const { return value == other.value; }
  __device__ bool operator<(Whole other) const { return value < other.value; }
  __device__ bool operator>(Whole other) const { return value > other.value; }

  __device__ Whole with(Whole other, std::int64_t result) const {
    return Whole(result, is_undefined || other.is_undefined);
  }

  std::int64_t value = 0;
  bool is_undefined = false;
};

template <class V>
__device__ V where(bool condition, V yes, V no) {
  return condition ? yes : no;
}

__device__ inline bool is_nan(Whole /*x*/) { return false; }
__device__ inline bool is_nan(float x) { return std::isnan(x); }
__device__ inline bool is_nan(double x) { return std::isnan(x); }

using std::cos, std::erfc, std::log, std::sqrt, std::tanh;
using std::exp;  // NOLINT(misc-unused-using-decls): the formulas use them all.

template <class V>
__device__ V gaussian(V z) {
  return exp(-(z * z));
}

#define WEIR_FORMULA
#define WEIR_FORMULA_LIST __device__ __forceinline__
#include <weir/kernels/formulas.inl>
#undef WEIR_FORMULA_LIST
#undef WEIR_FORMULA

/// Visits the formulas, and applies the one with the number `chosen` to packs.
template <class V, std::size_t MostInputs, std::size_t MostOutputs, std::size_t MostScalars = 1>
struct Application {
  template <std::size_t Inputs, std::size_t Scalars, bool TakesIntegers, class Formula, class... More>
  __device__ __forceinline__ void operator()(const char* /*name*/,
                                             Signature<Inputs, Scalars, TakesIntegers> /*signature*/,
                                             Formula formula, More... /*for_the_compiler*/) {
    static_assert(Inputs <= MostInputs && Scalars <= MostScalars);
    if (number++ != chosen) return;
    if constexpr (std::is_floating_point_v<V> || TakesIntegers) {
#pragma unroll
      for (int at = 0; at < pack_size; ++at)
        apply(formula, at, std::make_index_sequence<Inputs>{}, std::make_index_sequence<Scalars>{});
    }
  }

  template <class Formula, std::size_t... Input, std::size_t... Scalar>
  __device__ __forceinline__ void apply(Formula formula, int at, std::index_sequence<Input...> /*inputs*/,
                                        std::index_sequence<Scalar...> /*scalars*/) {
    using Value = std::conditional_t<std::is_floating_point_v<V>, V, Whole>;
    const auto result = formula(Value(inputs[Input][at])..., Value(scalars[Scalar])...);
    if constexpr (std::is_same_v<decltype(result), const Whole>) {
      outputs[0][at] = result.value;
      divided_by_zero = divided_by_zero || result.is_undefined;
    } else if constexpr (std::is_same_v<decltype(result), const V>) {
      outputs[0][at] = result;
    } else {
#pragma unroll
      for (std::size_t output = 0; output < sizeof(result) / sizeof(V); ++output)
        outputs[output][at] = result[output];
    }
  }

  int chosen = 0;
  std::array<V, MostScalars> scalars{};
  std::array<Pack<V>, MostInputs> inputs{};
  std::array<Pack<V>, MostOutputs> outputs{};
  bool divided_by_zero = false;
  int number = 0;
};

}  // namespace weir::detail::cuda_kernels::formulas
