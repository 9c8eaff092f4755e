#include "store/record.hpp"

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cmath>
#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>

#include "error.hpp"

// No JSON tree is built: it would take several times the model's memory, and freeing one allocates.
namespace gpuem::store {
namespace {

using Json = nlohmann::json;

class Writer {
 public:
  Writer(const Field& field, ReplacementFile& file) : field_(field), file_(file) {}

  /// Each innermost array takes one line.
  void write(std::size_t axis = 0) {  // NOLINT(misc-no-recursion): at most three deep
    if (axis == field_.shape.size()) return write_value();
    const bool innermost = axis + 1 == field_.shape.size();
    file_.write("[");
    for (std::int64_t i = 0; i < field_.shape[axis]; ++i) {
      if (i > 0) file_.write(innermost ? ", " : ",");
      if (!innermost) new_line(axis + 2);
      write(axis + 1);
    }
    if (!innermost) new_line(axis + 1);
    file_.write("]");
  }

 private:
  void new_line(std::size_t indents) {
    file_.write("\n");
    file_.write(std::string(2 * indents, ' '));
  }

  void write_value() {
    if (!field_.texts.empty()) return file_.write(Json(field_.texts[next_++]).dump());
    const double number = field_.numbers[next_++];
    // Many readers take "-0" for an integer, which has no sign.
    if (number == 0 && std::signbit(number)) return file_.write("-0.0");
    char digits[32];
    file_.write({digits, std::to_chars(digits, std::end(digits), number).ptr});
  }

  const Field& field_;
  ReplacementFile& file_;
  std::size_t next_ = 0;
};

/// Feeds the parser, which keeps all that it has read since the last value, and so sets a limit.
class Source : public std::streambuf {
 public:
  explicit Source(InputFile& file) : file_(file), block_(kBlock) {}

  void value_found() { blocks_ = 0; }
  [[nodiscard]] bool ended() const { return ended_; }

 protected:
  int_type underflow() override {
    if (++blocks_ > kMostBlocks) {
      fail(Failure::kDamagedFile, "it has more than 1 MiB of text without a complete value");
    }
    const std::size_t count = file_.read(block_);
    setg(block_.data(), block_.data(), block_.data() + count);
    ended_ = count == 0;
    return ended_ ? traits_type::eof() : traits_type::to_int_type(block_[0]);
  }

 private:
  static constexpr int kBlock = 1 << 14;
  static constexpr int kMostBlocks = 1 + (1 << 20) / kBlock;

  InputFile& file_;
  Buffer<char> block_;
  int blocks_ = 0;
  bool ended_ = false;
};

/// Takes the parser's events. Its public names are those that nlohmann-json calls.
class Reader {
 public:
  Reader(Source& source, const Capacity& capacity, Record& record)
      : source_(source), capacity_(capacity), record_(record) {}

  bool start_object(std::size_t /*size*/) {
    if (!record_.empty()) refuse("holds an object");
    return true;
  }
  static bool end_object() { return true; }

  bool key(const std::string& name) {
    if (find(record_, name) != nullptr) {
      fail(Failure::kDamagedFile, "the field ", excerpt(name), " comes twice");
    }
    room_ = capacity_(record_, name);
    record_.push_back({name});
    return true;
  }

  bool start_array(std::size_t /*size*/) {
    if (record_.empty() || lengths_.size() == 3) refuse("is nested too deeply");
    if (!lengths_.empty()) ++lengths_.back();
    lengths_.push_back(0);
    return true;
  }

  bool end_array() {
    if (lengths_.back() == 0) refuse("holds an empty array");
    std::int64_t& length = record_.back().shape[lengths_.size() - 1];
    if (length != 0 && length != lengths_.back()) refuse("has rows of different lengths");
    length = lengths_.back();
    lengths_.pop_back();
    return true;
  }

  bool number_float(double value, const std::string& /*text*/) {
    field_for_value().numbers.push_back(value);
    return true;
  }
  bool number_unsigned(std::uint64_t value) { return number_float(static_cast<double>(value), {}); }
  /// Called for integers with a minus sign, which -0 must keep.
  bool number_integer(std::int64_t value) {
    return number_float(std::copysign(static_cast<double>(value), -1), {});
  }

  bool string(const std::string& text) {
    if (text.size() > kLongestText) refuse("holds a string that is too long");
    if (text.find('\0') != std::string::npos) refuse("holds a string with a null character");
    field_for_value().texts.push_back(text);
    return true;
  }

  bool null() { refuse("holds null"); }
  bool boolean(bool /*value*/) { refuse("holds true or false"); }
  bool binary(const Json::binary_t& /*value*/) { refuse("holds binary data"); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) {
    if (!source_.ended()) {
      fail(Failure::kDamagedFile, "it is not valid JSON in UTF-8, at byte ", position);
    }
    fail(Failure::kDamagedFile, position == 1 ? "it is empty" : "it is truncated");
  }

 private:
  [[noreturn]] void refuse(const char* fault) const {
    if (record_.empty()) fail(Failure::kDamagedFile, "it is not a JSON object");
    fail(Failure::kDamagedFile, "the field ", excerpt(record_.back().name), " ", fault);
  }

  Field& field_for_value() {
    if (record_.empty() || --room_ < 0) refuse("has too many values");
    Field& field = record_.back();
    if (field.numbers.empty() && field.texts.empty()) field.shape.resize(lengths_.size());
    if (field.shape.size() != lengths_.size()) refuse("mixes values and arrays");
    if (!lengths_.empty()) ++lengths_.back();
    source_.value_found();
    return field;
  }

  Source& source_;
  const Capacity& capacity_;
  Record& record_;
  std::vector<std::int64_t> lengths_;  // so far, of the arrays that are open
  std::int64_t room_ = 0;
};

/// While it lives, this thread has the C locale. The parser reads numbers with strtod.
class PlainLocale {
 public:
  PlainLocale() : plain_(newlocale(LC_ALL_MASK, "C", nullptr)) {
    if (plain_ == nullptr) throw std::bad_alloc();
    previous_ = uselocale(plain_);
  }
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;
  ~PlainLocale() {
    uselocale(previous_);
    freelocale(plain_);
  }

 private:
  locale_t plain_;
  locale_t previous_;
};

}  // namespace

const Field* find(const Record& record, std::string_view name) {
  const auto found = std::ranges::find(record, name, &Field::name);
  return found == record.end() ? nullptr : &*found;
}

bool is_utf8(const std::string& text) {
  try {
    return !Json(text).dump().empty();
  } catch (const Json::type_error&) {
    return false;
  }
}

std::string excerpt(const std::string& text) {
  return Json(text.substr(0, 40)).dump(-1, ' ', false, Json::error_handler_t::ignore);
}

void write_record(const Record& record, ReplacementFile& file) {
  for (const Field& field : record) {
    file.write((&field == record.data() ? "{\n  \"" : ",\n  \"") + field.name + "\": ");
    Writer(field, file).write();
  }
  file.write("\n}\n");
}

Record read_record(InputFile& file, const Capacity& capacity) {
  const PlainLocale locale;
  Record record;
  Source source(file);
  std::istream stream(&source);
  Reader reader(source, capacity, record);
  Json::sax_parse(stream, &reader);
  // The parser takes a null byte for the end.
  if (!source.ended()) fail(Failure::kDamagedFile, "it goes on after the closing brace");
  return record;
}

}  // namespace gpuem::store
