// Plans that no compiler made: each is refused, or is safe to print and to run.
#include <google/protobuf/stubs/logging.h>

#include <limits>

#include <weir/graph/plan/file_format.hpp>
#include <weir/graph/plan/lowering.hpp>

#include "support/random_flows.hpp"
#include "support/random_job.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"

namespace {

namespace proto = weir::detail::proto;
using google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;

// Changes a field, chosen evenly from all those of all the plan's messages.
class Mutator {
 public:
  explicit Mutator(std::uint64_t seed) : random_(seed) {}

  int pick(std::size_t limit) { return static_cast<int>(random_() % limit); }

  void mutate(proto::Plan& plan) {
    std::vector<Message*> messages;
    collect(plan, messages);
    Message& message = *messages[pick(messages.size())];
    const Field& field = *message.GetDescriptor()->field(pick(message.GetDescriptor()->field_count()));
    if (field.is_repeated()) {
      change_list(message, field);
    } else if (field.message_type() != nullptr || pick(8) == 0) {
      message.GetReflection()->ClearField(&message, &field);
    } else {
      change_value(message, field);
    }
  }

 private:
  static void collect(Message& message, std::vector<Message*>& all) {
    all.push_back(&message);
    const auto& access = *message.GetReflection();
    std::vector<const Field*> fields;
    access.ListFields(message, &fields);
    for (const Field* field : fields) {
      if (field->message_type() == nullptr) continue;
      if (!field->is_repeated()) collect(*access.MutableMessage(&message, field), all);
      for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i)
        collect(*access.MutableRepeatedMessage(&message, field, i), all);
    }
  }

  template <class T>
  T near(T old) {
    using Limits = std::numeric_limits<T>;
    const auto bits = static_cast<std::uint64_t>(old);
    const std::array<std::uint64_t, 9> choices{bits + 1,
                                               bits - 1,
                                               bits * 2,
                                               bits / 2,
                                               bits + 64,
                                               random_() % 8,
                                               std::uint64_t{1} << random_() % 63,
                                               Limits::max(),
                                               static_cast<std::uint64_t>(Limits::min())};
    return static_cast<T>(choices[pick(choices.size())]);
  }

  void change_list(Message& message, const Field& field) {
    const auto& access = *message.GetReflection();
    const int size = access.FieldSize(message, &field);
    const int at = pick(std::max(size, 1));
    if (field.message_type() != nullptr && (size == 0 || pick(3) == 0)) {
      Message& added = *access.AddMessage(&message, &field);
      if (size > 0) added.CopyFrom(access.GetRepeatedMessage(message, &field, at));
    } else if (size == 0) {
      return;
    } else if (field.cpp_type() == Field::CPPTYPE_INT64 && pick(2) == 0) {
      access.SetRepeatedInt64(&message, &field, at, near(access.GetRepeatedInt64(message, &field, at)));
    } else if (field.cpp_type() == Field::CPPTYPE_INT32 && pick(2) == 0) {
      access.SetRepeatedInt32(&message, &field, at, near(access.GetRepeatedInt32(message, &field, at)));
    } else {
      access.SwapElements(&message, &field, at, size - 1);
      if (pick(2) == 0) access.RemoveLast(&message, &field);
    }
  }

  void change_value(Message& message, const Field& field) {
    constexpr std::array names{"",        "\xff",      "add",       "relu",   "copy", "cast",
                               "sum",     "matmul",    "sgd",       "adam",   "fill", "count",
                               "literal", "broadcast", "transpose", "packed", "axes", "pack_weights"};
    constexpr std::array reals{0.0, -1.0, 1e308, std::numeric_limits<double>::quiet_NaN()};
    const auto& access = *message.GetReflection();
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32:
        access.SetInt32(&message, &field, near(access.GetInt32(message, &field)));
        break;
      case Field::CPPTYPE_INT64:
        access.SetInt64(&message, &field, near(access.GetInt64(message, &field)));
        break;
      case Field::CPPTYPE_UINT32:
        access.SetUInt32(&message, &field, near(access.GetUInt32(message, &field)));
        break;
      case Field::CPPTYPE_ENUM:
        access.SetEnumValue(&message, &field, near(access.GetEnumValue(message, &field)));
        break;
      case Field::CPPTYPE_BOOL: access.SetBool(&message, &field, !access.GetBool(message, &field)); break;
      case Field::CPPTYPE_DOUBLE: access.SetDouble(&message, &field, reals[pick(reals.size())]); break;
      default: access.SetString(&message, &field, names[pick(names.size())]);
    }
  }

  std::mt19937_64 random_;
};

struct Trials {
  void attempt(const std::string& content, const support::RandomJob* model) {
    std::optional<weir::Plan> plan;
    try {
      plan = weir::Plan::load(folder.write("a.plan", content));
    } catch (const weir::FormatError&) {
      ++refused;
      return;
    }
    REQUIRE(to_string(*plan).starts_with("plan "));
    ++accepted;
    if (model == nullptr) return;
    try {
      weir::Session session(*plan);
      for (std::uint64_t step = 0; step < 3; ++step) session.run(model->feeds(step));
      ++ran;
    } catch (const weir::Error&) {
      ++declined;  // A sound plan may want other feeds, or a custom operator.
    }
  }

  void mutate(const proto::Plan& original, std::uint64_t seed, const support::RandomJob* model) {
    Mutator mutator(seed);
    for (int round = 0; round < 60; ++round) {
      CAPTURE(round);
      proto::Plan plan = original;
      for (int changes = 1 + mutator.pick(2); changes > 0; --changes) mutator.mutate(plan);
      attempt(weir::detail::binary_plan_file(plan), model);  // With a checksum that matches.
    }
    std::string text = weir::detail::text_plan_file(original);
    text.replace(text.find("crc32"), 5, "edited");
    for (int round = 0; round < 10; ++round) {
      std::string content = round % 2 == 0 ? text : weir::detail::binary_plan_file(original);
      char& byte = content[mutator.pick(content.size())];
      byte = static_cast<char>(byte ^ (1 << mutator.pick(8)));
      attempt(content, model);
    }
  }

  support::TempFolder folder;
  int refused = 0;
  int accepted = 0;
  int ran = 0;
  int declined = 0;
};

}  // namespace

TEST_CASE_FIXTURE(Trials, "property: a mutated plan is refused or else prints and runs") {
  static int logged = 0;
  auto* handler =
      google::protobuf::SetLogHandler([](auto, const char*, int, const std::string&) { ++logged; });
  for (std::uint64_t seed = 0; seed < support::seeds(30); ++seed) {
    CAPTURE(seed);
    const support::RandomJob model(seed,
                                   {.dtype = weir::DType::f32, .devices = static_cast<int>(1 + seed % 3)});
    mutate(weir::detail::proto_of(weir::compile(model.job, support::random_options(seed))), seed, &model);
    mutate(weir::detail::proto_of(weir::compile(support::RandomFlows(seed, {}).job)), seed, nullptr);
  }
  google::protobuf::SetLogHandler(handler);
  CHECK(logged == 0);
  CHECK(refused > accepted);
  CHECK(ran > 4 * declined);
}

TEST_CASE("a plan from a machine with other workspaces gets this one's") {
  weir::Job job("halves");
  const weir::Value x = job.input("x", {4, 4}, weir::DType::bf16);
  job.output("y", weir::matmul(x, x));
  const weir::Plan here = weir::compile(job);

  proto::Plan elsewhere = weir::detail::proto_of(here);
  proto::Task& task = *elsewhere.mutable_tasks(0);
  REQUIRE(task.kernels(0).workspace() == task.temporaries_size() - 1);
  task.mutable_kernels(0)->clear_workspace();
  task.mutable_temporaries()->RemoveLast();
  weir::detail::lay_out_memory(elsewhere);

  const support::TempFolder folder;
  const weir::Plan loaded =
      weir::Plan::load(folder.write("a.plan", weir::detail::binary_plan_file(elsewhere)));
  CHECK(weir::detail::proto_of(loaded).SerializeAsString() ==
        weir::detail::proto_of(here).SerializeAsString());
}
