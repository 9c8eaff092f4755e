#include "store/model_file.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "error.hpp"
#include "store/record.hpp"

namespace gpuem::store {
namespace {

constexpr const char* kFormat = "gpuem model";
constexpr int kVersion = 1;
constexpr int kMostFlags = 65536;

// In the order of Structure, and of Flag::Kind.
constexpr std::string_view kStructures[] = {"full", "tied", "diagonal", "spherical"};
constexpr std::string_view kKinds[] = {"not_converged",   "collapsed", "starved",
                                       "constant_column", "collinear", "unidentified"};

/// The fields that the checksum covers, in its order: all but itself.
constexpr std::string_view kContents[] = {
    "format",       "version",    "covariance_type", "components",   "columns",
    "column_names", "flag_kinds", "flag_components", "flag_columns", "flag_messages",
    "weights",      "means",      "covariances"};

using Lengths = std::vector<int64_t>;

Lengths covariance_shape(Structure structure, int64_t k, int64_t d) {
  if (structure == Structure::kSpherical) return {k};
  if (structure == Structure::kDiagonal) return {k, d};
  return {structure == Structure::kTied ? 1 : k, d, d};
}

/// 64-bit FNV-1a of the names and values, so that the layout of the text plays no part.
std::string checksum(const Record& record) {
  std::uint64_t hash = 0xcbf29ce484222325;
  const auto add = [&](std::uint8_t byte) { hash = (hash ^ byte) * 0x100000001b3; };
  const auto add_text = [&](std::string_view text) {
    std::ranges::for_each(text, add);
    add(0);
  };
  for (const std::string_view name : kContents) {
    const Field* field = find(record, name);
    if (field == nullptr) continue;
    add_text(name);
    std::ranges::for_each(field->texts, add_text);
    for (const double number : field->numbers) {
      const auto bits = std::bit_cast<std::uint64_t>(number);
      for (unsigned shift = 0; shift < 64; shift += 8) add(bits >> shift);
    }
  }
  char digits[17];
  std::snprintf(digits, sizeof digits, "%016llx", static_cast<unsigned long long>(hash));
  return digits;
}

/// Runs `body`, and puts the file's name before the cause of a failure.
template <class Body>
auto naming_file(const char* action, std::string_view path, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    // The end of a long path leaves room for the cause. It is cut between UTF-8 characters.
    std::size_t cut = path.size() - std::min<std::size_t>(path.size(), 200);
    while (cut > 0 && (static_cast<unsigned char>(path[cut]) & 0xc0U) == 0x80U) --cut;
    fail(error.failure(), "cannot ", action, cut > 0 ? " \"..." : " \"", path.substr(cut),
         "\": ", error.what());
  }
}

// ---- Saving ------------------------------------------------------------------------------------

void check_names(std::span<const std::string> names) {
  for (int64_t j = 0; j < std::ssize(names); ++j) {
    if (names[j].size() > kLongestText) {
      fail(Failure::kLimitExceeded, "the name of column ", Index{j}, " has ", names[j].size(),
           " bytes, past the limit of ", kLongestText);
    }
    if (!is_utf8(names[j])) {
      fail(Failure::kInvalidArgument, "the name of column ", Index{j}, " is not valid UTF-8");
    }
  }
}

void add_flags(const std::vector<Flag>& flags, Record& record) {
  const int64_t count = std::ssize(flags);
  Field kinds{"flag_kinds", {count}};
  Field components{"flag_components", {count}};
  Field columns{"flag_columns", {count, 2}};
  Field messages{"flag_messages", {count}};
  for (const Flag& flag : flags) {
    kinds.texts.emplace_back(kKinds[static_cast<int>(flag.kind) - 1]);
    components.numbers.push_back(flag.component);
    columns.numbers.push_back(flag.column);
    columns.numbers.push_back(flag.other_column);
    std::ranges::replace(messages.texts.emplace_back(flag.text), kIndexMark, '#');
    std::ranges::replace(messages.texts.back(), kColumnMark, '@');
  }
  record.insert(record.end(), {kinds, components, columns, messages});
}

Buffer<double> distinct_covariances(const Mixture& mixture) {
  if (mixture.structure != Structure::kSpherical) return mixture.covariances;
  Buffer<double> variances(mixture.components);
  for (int k = 0; k < mixture.components; ++k) variances[k] = *mixture.covariance(k);
  return variances;
}

Record to_record(const Model& model, std::span<const std::string> names) {
  const Mixture& mixture = model.mixture;
  const int64_t k = mixture.components;
  const int64_t d = mixture.columns;
  Record record;
  const auto add_text = [&](const char* name, std::string_view text) {
    record.push_back({name, {}, {}, {std::string(text)}});
  };
  const auto add_number = [&](const char* name, double number) {
    record.push_back({name, {}, Buffer<double>(1, number)});
  };
  add_text("format", kFormat);
  add_number("version", kVersion);
  add_text("covariance_type", kStructures[static_cast<int>(mixture.structure)]);
  add_number("components", mixture.components);
  add_number("columns", mixture.columns);
  if (!names.empty()) record.push_back({"column_names", {d}, {}, {names.begin(), names.end()}});
  if (!model.flags.empty()) add_flags(model.flags, record);
  record.push_back({"weights", {k}, mixture.weights});
  record.push_back({"means", {k, d}, mixture.means});
  record.push_back(
      {"covariances", covariance_shape(mixture.structure, k, d), distinct_covariances(mixture)});
  add_text("checksum", checksum(record));
  return record;
}

// ---- Loading -----------------------------------------------------------------------------------

template <class... Parts>
[[noreturn]] void refuse(std::string_view name, const Parts&... fault) {
  fail(Failure::kDamagedFile, "the field \"", name, "\" ", fault...);
}

const Field& shaped(const Record& record, const char* name, const Lengths& shape) {
  const Field* field = find(record, name);
  if (field == nullptr) refuse(name, "is missing");
  if (field->shape == shape) return *field;
  if (shape.empty()) refuse(name, "must not be an array");
  std::string spelled;
  for (const int64_t length : shape) {
    spelled += (spelled.empty() ? "" : " x ") + std::to_string(length);
  }
  refuse(name, "must be an array of shape ", spelled);
}

const Buffer<double>& numbers(const Record& record, const char* name, const Lengths& shape = {}) {
  const Field& field = shaped(record, name, shape);
  if (!field.texts.empty()) refuse(name, "has a string where a number belongs");
  return field.numbers;
}

const std::vector<std::string>& texts(const Record& record, const char* name,
                                      const Lengths& shape = {}) {
  const Field& field = shaped(record, name, shape);
  if (!field.numbers.empty()) refuse(name, "has a number where a string belongs");
  return field.texts;
}

int whole(double number, const char* name, int least, int most) {
  if (!(number >= least && number <= most && number == std::floor(number))) {
    refuse(name, "has ", number, " where a whole number from ", least, " to ", most, " belongs");
  }
  return static_cast<int>(number);
}

int count_in(const Record& record, const char* name, int most) {
  return whole(numbers(record, name)[0], name, 1, most);
}

int position(const std::string& text, const char* name, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) refuse(name, "has the unknown value ", excerpt(text));
  return static_cast<int>(found - choices.begin());
}

Structure structure_in(const Record& record) {
  const char* const name = "covariance_type";
  return static_cast<Structure>(position(texts(record, name)[0], name, kStructures));
}

void check_version(const Record& record) {
  if (find(record, "format") == nullptr || texts(record, "format")[0] != kFormat) {
    fail(Failure::kDamagedFile, "it is not a gpuem model");
  }
  const int version = count_in(record, "version", INT32_MAX);
  if (version > kVersion) {
    fail(Failure::kNewerFile, "it has format version ", version, ", and this libgpuem reads only ",
         "version ", kVersion, "; upgrade gpuem");
  }
}

/// The most values that the next field can have. Fields may come in any order, so a size that has
/// not come yet counts as its limit.
int64_t capacity(const Record& record, const std::string& name) {
  const auto has = [&](const char* field) { return find(record, field) != nullptr; };
  if (has("format") && has("version")) check_version(record);
  const int64_t k =
      has("components") ? count_in(record, "components", kMostComponents) : kMostComponents;
  const int64_t d = has("columns") ? count_in(record, "columns", kMostColumns) : kMostColumns;
  if (name == "checksum") return 1;
  if (std::ranges::count(kContents, name) == 0) {
    fail(Failure::kDamagedFile, "it has the field ", excerpt(name),
         ", which is no part of a gpuem ", "model of version ", kVersion);
  }
  if (name == "column_names") return d;
  if (name == "flag_columns") return 2 * kMostFlags;
  if (name.starts_with("flag_")) return kMostFlags;
  if (name == "weights") return k;
  if (name == "means") return k * d;
  if (name != "covariances") return 1;
  const Lengths shape =
      covariance_shape(has("covariance_type") ? structure_in(record) : Structure::kFull, k, d);
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Mixture mixture_in(const Record& record) {
  const int k = count_in(record, "components", kMostComponents);
  const int d = count_in(record, "columns", kMostColumns);
  const Structure structure = structure_in(record);
  // The declared sizes allocate nothing until the arrays bear them out.
  const Buffer<double>& weights = numbers(record, "weights", {k});
  const Buffer<double>& means = numbers(record, "means", {k, d});
  const Buffer<double>& values = numbers(record, "covariances", covariance_shape(structure, k, d));
  Mixture mixture(k, d, structure);
  mixture.weights = weights;
  mixture.means = means;
  if (structure == Structure::kSpherical) {
    for (int c = 0; c < k; ++c) std::fill_n(mixture.covariance(c), d, values[c]);
  } else {
    mixture.covariances = values;
  }
  return mixture;
}

std::string with_index_marks(std::string text) {
  for (std::size_t i = 0; i + 1 < text.size(); ++i) {
    if (text[i + 1] < '0' || text[i + 1] > '9') continue;
    if (text[i] == '#') text[i] = kIndexMark;
    if (text[i] == '@') text[i] = kColumnMark;
  }
  return text;
}

std::vector<Flag> flags_in(const Record& record, const Mixture& mixture) {
  const auto first = std::ranges::find_if(
      record, [](const Field& field) { return field.name.starts_with("flag_"); });
  if (first == record.end()) return {};
  const int64_t count = first->shape.empty() ? 1 : first->shape[0];
  const auto& kinds = texts(record, "flag_kinds", {count});
  const auto& components = numbers(record, "flag_components", {count});
  const auto& columns = numbers(record, "flag_columns", {count, 2});
  const auto& messages = texts(record, "flag_messages", {count});
  std::vector<Flag> flags(count);
  for (int64_t i = 0; i < count; ++i) {
    flags[i] = {static_cast<Flag::Kind>(1 + position(kinds[i], "flag_kinds", kKinds)),
                with_index_marks(messages[i]),
                whole(components[i], "flag_components", -1, mixture.components - 1),
                whole(columns[2 * i], "flag_columns", -1, mixture.columns - 1),
                whole(columns[2 * i + 1], "flag_columns", -1, mixture.columns - 1)};
  }
  return flags;
}

Model model_in(const Record& record) {
  check_version(record);
  Model model{mixture_in(record)};
  model.flags = flags_in(record, model.mixture);
  if (find(record, "column_names") != nullptr) {
    model.column_names = texts(record, "column_names", {model.mixture.columns});
  }
  if (texts(record, "checksum")[0] != checksum(record)) {
    fail(Failure::kDamagedFile, "its values do not match its checksum, so it was altered");
  }
  return model;
}

/// Another program may have written the file, checksum and all.
void check_mixture(Mixture& mixture, Team& team) {
  try {
    const Buffer<double> weights = mixture.weights;
    check_weights(mixture);
    mixture.weights = weights;  // the check may rescale them
    check_covariances(mixture, team);
  } catch (const Error& error) {
    if (error.failure() == Failure::kOutOfMemory) throw;
    throw Error(Failure::kDamagedFile, error.what());
  }
}

}  // namespace

void save(const Model& model, std::span<const std::string> names, const char* path) {
  check_names(names);
  naming_file("save", path, [&] {
    const Record record = to_record(model, names);
    ReplacementFile file(path);
    write_record(record, file);
    file.commit();
  });
}

Model load(const char* path, Team& team) {
  return naming_file("load", path, [&] {
    InputFile file(path);
    Model model = model_in(read_record(file, capacity));
    check_mixture(model.mixture, team);
    return model;
  });
}

}  // namespace gpuem::store
