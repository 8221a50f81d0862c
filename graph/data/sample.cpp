#include <weir/graph/data.hpp>

namespace weir {

void Serializer<data::Sample>::write(ByteWriter& out, const data::Sample& sample) {
  out.write(sample.features, sample.tensors, sample.origin, sample.damage, sample.seed, sample.reader,
            sample.position);
}

data::Sample Serializer<data::Sample>::read(ByteReader& in) {
  return {.features = in.read<Record>(),
          .tensors = in.read<Tensors>(),
          .origin = in.read<std::string>(),
          .damage = in.read<std::string>(),
          .seed = in.read<std::uint64_t>(),
          .reader = in.read<std::string>(),
          .position = in.read<data::SamplePosition>()};
}

}  // namespace weir
