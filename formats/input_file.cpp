#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <system_error>

#include <weir/formats/file_descriptor.hpp>
#include <weir/formats/input_file.hpp>

namespace weir::detail {
namespace {

constexpr std::size_t buffer_bytes = std::size_t{64} << 10;
constexpr std::array gzip_magic{std::byte{0x1f}, std::byte{0x8b}};
constexpr int gzip_window_bits = 16 + MAX_WBITS;  // zlib's way of asking for the gzip wrapper.

}  // namespace

InputFile::InputFile(std::filesystem::path path, bool (*is_plain)(std::span<const std::byte>))
    : path_(std::move(path)), buffer_(buffer_bytes) {
  std::error_code left_to_fopen;
  if (std::filesystem::is_directory(path_, left_to_fopen)) refuse("this is a directory, not a file");
  file_.reset(std::fopen(path_.c_str(), "rbe"));
  if (!file_) refuse("cannot open the file: {}", errno_text());

  refill();
  if (pending_.size() >= gzip_magic.size() && std::ranges::equal(pending_.first<2>(), gzip_magic) &&
      (is_plain == nullptr || !is_plain(pending_))) {
    const int status = inflateInit2(&inflater_, gzip_window_bits);
    if (status != Z_OK) refuse("cannot start to inflate the file: {}", zError(status));
    state_ = State::inside_gzip_member;
  } else if (struct stat status{}; fstat(fileno(file_.get()), &status) == 0 && S_ISREG(status.st_mode) &&
                                   status.st_size >= std::ssize(pending_)) {
    unbuffered_ = status.st_size - pending_.size();
  }
}

InputFile::~InputFile() {
  if (state_ != State::plain) inflateEnd(&inflater_);
}

std::size_t InputFile::read(std::span<std::byte> destination) {
  std::size_t filled = 0;
  while (filled < destination.size()) {
    if (!refill() && state_ != State::inside_gzip_member) break;
    const std::span<std::byte> rest = destination.subspan(filled);
    filled += state_ == State::plain ? copy_pending(rest) : inflate_pending(rest);
  }
  return filled;
}

std::string InputFile::read_up_to(std::size_t count) {
  // One byte more than is left shows the end without a second round.
  const std::size_t first_size = bytes_left().value_or(buffer_bytes) + 1;
  std::string bytes;
  std::size_t filled = 0;
  while (filled == bytes.size() && filled < count) {
    bytes.resize(std::min(count, std::max(first_size, 2 * filled)));
    filled += read(std::as_writable_bytes(std::span(bytes)).subspan(filled));
  }
  bytes.resize(filled);
  return bytes;
}

std::uint64_t InputFile::skip(std::uint64_t count) {
  if (unbuffered_ && count > pending_.size()) {
    const std::uint64_t jump = std::min(count - pending_.size(), *unbuffered_);
    if (fseeko(file_.get(), static_cast<off_t>(jump), SEEK_CUR) != 0)
      refuse("cannot read the file: {}", errno_text());
    *unbuffered_ -= jump;
    return jump + std::exchange(pending_, {}).size();
  }
  std::array<std::byte, 4096> scratch{};
  std::uint64_t skipped = 0;
  while (const std::size_t part = read(std::span(scratch).first(std::min(count - skipped, scratch.size()))))
    skipped += part;
  return skipped;
}

std::optional<std::uint64_t> InputFile::bytes_left() const {
  return unbuffered_ ? std::optional(*unbuffered_ + pending_.size()) : std::nullopt;
}

bool InputFile::refill() {
  if (pending_.empty()) {
    pending_ = std::span(buffer_).first(std::fread(buffer_.data(), 1, buffer_.size(), file_.get()));
    if (std::ferror(file_.get()) != 0) refuse("cannot read the file: {}", errno_text());
    if (unbuffered_) *unbuffered_ -= std::min<std::uint64_t>(pending_.size(), *unbuffered_);
  }
  return !pending_.empty();
}

std::size_t InputFile::copy_pending(std::span<std::byte> destination) {
  const std::size_t count = std::min(pending_.size(), destination.size());
  std::ranges::copy(pending_.first(count), destination.begin());
  pending_ = pending_.subspan(count);
  return count;
}

std::size_t InputFile::inflate_pending(std::span<std::byte> destination) {
  if (state_ == State::after_gzip_member) {
    // Tapes and some archivers pad a file with zeros, which gzip itself accepts.
    while (!pending_.empty() && pending_.front() == std::byte{0}) pending_ = pending_.subspan(1);
    if (pending_.empty()) return 0;
    if (pending_.front() != gzip_magic.front())
      refuse("the file is too long: other data follows its gzip data");
    inflateReset(&inflater_);
    state_ = State::inside_gzip_member;
  }

  const auto room =
      static_cast<uInt>(std::min<std::size_t>(destination.size(), std::numeric_limits<uInt>::max()));
  inflater_.next_in = reinterpret_cast<Bytef*>(pending_.data());
  inflater_.avail_in = static_cast<uInt>(pending_.size());
  inflater_.next_out = reinterpret_cast<Bytef*>(destination.data());
  inflater_.avail_out = room;
  const int status = inflate(&inflater_, Z_NO_FLUSH);
  pending_ = pending_.last(inflater_.avail_in);

  switch (status) {
    case Z_OK: break;
    case Z_STREAM_END: state_ = State::after_gzip_member; break;
    case Z_BUF_ERROR: refuse("the file is cut off inside its gzip data; download or copy it again");
    case Z_DATA_ERROR:
      refuse("the gzip data is corrupt ({}); download or copy the file again", inflater_.msg);
    default: refuse("cannot inflate the file: {}", zError(status));
  }
  return room - inflater_.avail_out;
}

}  // namespace weir::detail
