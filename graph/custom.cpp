#include <dlfcn.h>

#include <weir/graph/build.hpp>
#include <weir/graph/custom.hpp>

namespace weir {
namespace {

using detail::Form;
using detail::Pin;

std::vector<Value> add_custom(const Pin& pin, Operator op, const std::vector<Value>& inputs,
                              Attributes attributes) {
  if (op.name.empty()) detail::fail_at(pin.where(), "an operator needs a name; set its field `name`");
  if (!op.infer)
    detail::fail_at(pin.where(),
                    "the operator \"{}\" needs an infer function, which gives the types of its outputs",
                    op.name);
  if (!detail::is_custom(op))
    detail::fail_at(pin.where(),
                    "the operator \"{}\" needs a kernel; make one from a function with kernel_of", op.name);
  const auto& own =
      pin.graph().header.operators.emplace_back(std::make_shared<const Operator>(std::move(op)));
  return add_node(pin.graph(), {.op = own.get(), .attributes = std::move(attributes)}, inputs, pin.where());
}

Tensor tensor_of(const Region& region) { return Tensor::wrap(region.data, region.shape, region.dtype); }

Operator watcher(std::string name, std::function<void(const Tensor&)> function) {
  return {.name = std::move(name),
          .infer = [](const Call&) { return std::vector<Type>{}; },
          .kernel = kernel_of([function = std::move(function)](const Launch& launch) {
            function(tensor_of(launch.inputs[0]));
          })};
}

Type result_type(const Type& input, const TensorStageOptions& options) {
  Type type = options.shape ? Type::fixed(input.dtype, *options.shape) : input;
  type.dtype = options.dtype.value_or(input.dtype);
  const bool shares_rows =
      type.rank() > 0 && input.rank() > 0 && type.axes[0].largest() == input.axes[0].largest();
  if (shares_rows) type.axes[0] = input.axes[0];
  if (options.by_rows && !shares_rows) detail::fail("by_rows needs a result with the rows of the input");
  return type;
}

Value add_stage(Operator op, const Value& x, const TensorStageOptions& options, const Where& where) {
  const Pin pin(x, where);
  // The shape was written for the whole batch, and later passes ask about pieces of it.
  op.infer = [whole = detail::type_of(x), options](const Call& call) {
    Type type = result_type(options.shape ? whole : call.inputs[0], options);
    if (type.rank() > 0 && whole.rank() > 0 && type.axes[0] == whole.axes[0])
      type.axes[0] = call.inputs[0].axes[0];
    return std::vector{type};
  };
  if (options.by_rows)
    op.splits = [](const Call&) { return std::vector<Signature>{{{Layout::split(0)}, {Layout::split(0)}}}; };
  return add_custom(pin, std::move(op), {x}, {}).front();
}

}  // namespace

std::vector<Value> call(const Operator& op, const std::vector<Value>& inputs, Attributes attributes,
                        Where where) {
  if (inputs.empty())
    detail::fail_at(where, "\"{}\" has no inputs to take its job from; pass the job first", op.name);
  return add_custom(Pin(inputs.front(), where), op, inputs, std::move(attributes));
}

std::vector<Value> call(Job& job, const Operator& op, Attributes attributes, Where where) {
  return add_custom(Pin(detail::graph_of(job), where), op, {}, std::move(attributes));
}

Value map(const std::string& name, const Value& x,
          std::function<void(const Tensor& in, Tensor& out)> function, const TensorStageOptions& options,
          Where where) {
  const auto kernel = [function = std::move(function)](const Launch& launch) {
    Tensor out = tensor_of(launch.outputs[0]);
    function(tensor_of(launch.inputs[0]), out);
  };
  return add_stage({.name = name, .kernel = kernel_of(kernel)}, x, options, where);
}

Value map(const std::string& name, const Value& x,
          std::function<void(const Region& in, const Region& out, void* stream)> function,
          const TensorStageOptions& options, Where where) {
  const auto kernel = [function = std::move(function)](const Launch& launch) {
    function(launch.inputs[0], launch.outputs[0], launch.stream);
  };
  return add_stage({.name = name, .cuda_kernel = kernel_of(kernel)}, x, options, where);
}

void watch(const Value& x, std::function<void(const Tensor&)> function, Where where) {
  add_custom(Pin(x, where), watcher("watch", std::move(function)), {x}, {});
}

void watch_grad(const Value& x, std::function<void(const Tensor&)> function, Where where) {
  const Pin pin(x, where);
  if (!is_floating(x.dtype()))
    detail::fail_at(pin.where(), "watch_grad: {} has no gradient", to_string(x.dtype()));
  Operator op = watcher("watch_grad", std::move(function));
  op.form = Form::macro;
  add_custom(pin, std::move(op), {x}, {});
}

Operators load_operators(const std::filesystem::path& library) {
  // Operators are copied freely, so their code must never go away.
  void* handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr)
    detail::fail<FormatError>("cannot load operators: {}",
                              dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
  const auto describe = reinterpret_cast<decltype(&weir_operators)>(dlsym(handle, "weir_operators"));
  dlclose(handle);
  if (describe == nullptr)
    detail::fail<FormatError>("{}: it does not define the function weir_operators", library.string());

  std::vector<Operator> list;
  describe(list);
  Operators operators;
  for (const Operator& op : list) {
    if (!operators.emplace(op.name, op).second)
      detail::fail<FormatError>("{}: it has two operators called \"{}\"", library.string(), op.name);
  }
  return operators;
}

}  // namespace weir
