// Turns each formula into a loop over dense arrays. routines.cpp includes this once for each instruction set.

template <class T, class Formula, class InputIndices, class ScalarIndices>
struct FormulaLoop;

template <class T, class Formula, std::size_t... Input, std::size_t... Scalar>
struct FormulaLoop<T, Formula, std::index_sequence<Input...>, std::index_sequence<Scalar...>> {
  static void run(const Operands& operands, std::size_t count) {
    // Copies, which the compiler need not load again after every store.
    const Operands own = operands;
    loop(own, count, Lanes<T>(own.scalars[Scalar])...);
  }

  // The tail goes through the same instructions as the body, so that no result depends on its position.
  HWY_INLINE static void loop(const Operands& operands, std::size_t count, auto... scalars) {
    const std::size_t body = count - count % width<T>;
    for (std::size_t at = 0; at < body; at += width<T>) step(operands, at, width<T>, scalars...);
    if (body < count) step(operands, body, count - body, scalars...);
  }

  HWY_INLINE static void step(const Operands& operands, std::size_t at, std::size_t count, auto... scalars) {
    const auto result =
        Formula{}(load(static_cast<const T*>(operands.inputs[Input]) + at, count)..., scalars...);
    if constexpr (requires { result.size(); }) {
      for (std::size_t output = 0; output < result.size(); ++output) {
        store(result[output], static_cast<T*>(operands.outputs[output]) + at, count);
      }
    } else {
      store(result, static_cast<T*>(operands.outputs[0]) + at, count);
    }
  }
};

/// Visits the formulas, and keeps the loop for one name and type.
struct LoopFinder {
  template <std::size_t Inputs, std::size_t Scalars, bool TakesIntegers, class Formula>
  void operator()(std::string_view candidate, Signature<Inputs, Scalars, TakesIntegers> /*signature*/,
                  Formula /*formula*/, auto... /*for_the_compiler*/) {
    static_assert(Inputs <= Operands::max_inputs && Scalars <= Operands::max_scalars);
    if (candidate != name) return;
    consider<Formula, Inputs, Scalars, double, float>();
    if constexpr (TakesIntegers) {
      consider<Formula, Inputs, Scalars, std::int64_t, std::int32_t, std::int8_t, std::uint8_t>();
    }
  }

  template <class Formula, std::size_t Inputs, std::size_t Scalars, class T, class... Others>
  void consider() {
    if (dtype == dtype_of<T>) {
      found =
          FormulaLoop<T, Formula, std::make_index_sequence<Inputs>, std::make_index_sequence<Scalars>>::run;
    } else if constexpr (sizeof...(Others) > 0) {
      consider<Formula, Inputs, Scalars, Others...>();
    }
  }

  std::string_view name;
  DType dtype;
  Loop found = nullptr;
};

Loop formula_loop(std::string_view name, DType dtype) {
  LoopFinder finder{name, dtype};
  for_each_formula(finder);
  return finder.found;
}

Loop update_loop(std::string_view name, DType dtype) {
  LoopFinder finder{name, dtype};
  for_each_update(finder);
  return finder.found;
}
