// Files that must be refused, with the cause.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "scratch.hpp"
#include "support/problems.hpp"

namespace test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr const char* kChecksum = "cf38253b38d3c6b9";

Failure loading(const std::string& text) {
  const Scratch scratch;
  return outcome([&] { load(scratch.holding(text)); });
}

void check_damaged(const std::string& text, const std::string& cause) {
  const Failure failure = loading(text);
  CAPTURE(text.substr(0, 1000));
  CHECK(failure.status == GPUEM_DAMAGED_FILE);
  CHECK_THAT(failure.what(), ContainsSubstring(cause) && ContainsSubstring("model.json"));
}

void mutate(std::string& text, Random& random) {
  static const Names kTokens = {"[", "]", "{",  "}",    ",",     ":",    "\"", "-",    "0",
                                "#", " ", "[]", "null", "1e999", "4096", "\\", "\xFF", "\\u0000"};
  const int64_t at = random.integer(0, std::ssize(text) - 1);
  const int64_t length = random.integer(1, 40);
  const int64_t way = random.integer(0, 4);
  if (way == 0) text[at] = static_cast<char>(random.integer(0, 255));
  if (way == 1) text[at] = static_cast<char>(text[at] ^ (1 << random.integer(0, 7)));
  if (way == 2) text.erase(at, length);
  if (way == 3) text.insert(at, text.substr(random.integer(0, std::ssize(text) - 1), length));
  if (way == 4) text.insert(at, kTokens[random.integer(0, std::ssize(kTokens) - 1)]);
}

}  // namespace

TEST_CASE("A file that is cut anywhere is refused as truncated", "[files]") {
  const std::string text = version_1();
  check_damaged("", "is empty");
  for (size_t length = 1; length <= text.rfind('}'); ++length) {
    check_damaged(text.substr(0, length), "is truncated");
  }
}

TEST_CASE("An altered file is refused with the cause", "[files]") {
  const struct {
    const char* from;
    const char* to;
    const char* cause;
  } edits[] = {
      {"7.25", "7.26", "checksum"},
      {"1e-12", "1.0000000000000002e-12", "checksum"},
      {"38.8, -0.0", "38.8, 0", "checksum"},
      {"mm", "cm", "checksum"},
      {"\"collapsed\"", "\"starved\"", "checksum"},
      {"#1 collapsed", "#0 collapsed", "checksum"},
      {kChecksum, "0", "checksum"},
      {"gpuem model", "other model", "not a gpuem model"},
      {"\"version\": 1", "\"version\": 0", "\"version\" has 0"},
      {"\"version\": 1", R"("version": "1")", "a string where a number belongs"},
      {"\"version\": 1", "\"version\": [1]", "must not be an array"},
      {"\"version\": 1,", "", "\"version\" is missing"},
      {"\"columns\": 2", R"("columns": 2, "columns": 2)", "comes twice"},
      {"\"columns\": 2", "\"columns\": 2.5", "whole number"},
      {"\"columns\": 2", "\"columns\": 4097", "from 1 to 4096"},
      {"\"components\": 2", "\"components\": 1", "\"weights\" has too many values"},
      {"\"components\": 2", "\"components\": 3", "\"weights\" must be an array of shape 3"},
      {"\"full\"", "\"banded\"", "unknown value \"banded\""},
      {"\"weights\"", "\"shares\"", "field \"shares\""},
      {"\"flag_components\": [1, -1],", "", "\"flag_components\" is missing"},
      {"[1, -1]", "[2, -1]", "from -1 to 1"},
      {"[38.8, -0.0]", "[38.8]", "rows of different lengths"},
      {"[38.8, -0.0]", "[38.8, [0]]", "mixes values and arrays"},
      {"[38.8, -0.0]", "[]", "empty array"},
      {"[38.8, -0.0]", "{}", "holds an object"},
      {"38.8", "null", "holds null"},
      {"38.8", "NaN", "not valid JSON"},
      {"38.8", "1e999", "not valid JSON"},
      {"7.25", "[7.25]", "nested too deeply"},
      {"ö", "\xF6", "UTF-8"},
      {"ö", "\\u0000", "null character"},
  };
  for (const auto& [from, to, cause] : edits) check_damaged(replaced(version_1(), from, to), cause);
  check_damaged(version_1() + version_1(), "not valid JSON");
  check_damaged(version_1() + std::string(3, '\0'), "after the closing brace");
  check_damaged("a,b\n1,2\n", "not valid JSON");
  check_damaged("[1]", "not a JSON object");
  check_damaged("{}", "not a gpuem model");
}

TEST_CASE("A right checksum does not excuse parameters that are no mixture", "[files]") {
  const auto rewritten = [](const char* from, const char* to, const char* checksum) {
    return replaced(replaced(version_1(), from, to), kChecksum, checksum);
  };
  check_damaged(rewritten("7.25", "0.001", "f6a62580cb53bcee"),
                "component 0 is not positive definite");
  check_damaged(rewritten("0.3333333333333333", "0.5", "05cf07a4151cbd42"), "weights sum to");

  const Scratch scratch;
  const std::string rounded = rewritten("0.3333333333333333", "0.333333", "437819b5272f7208");
  CHECK(load(scratch.holding(rounded)).mixture().weights[0] == 0.333333);
}

TEST_CASE("A newer file is refused as newer, whatever follows its version", "[files]") {
  for (const char* rest : {"2", R"(2, "prior": {"kind": [[[[null]]]]})"}) {
    const Failure failure =
        loading(replaced(version_1(), "\"version\": 1", std::string("\"version\": ") + rest));
    CHECK(failure.status == GPUEM_NEWER_FILE);
    CHECK_THAT(failure.what(), ContainsSubstring("version 2") && ContainsSubstring("upgrade"));
  }
}

TEST_CASE("A mutated file is refused, or gives the same model", "[files]") {
  const Scratch scratch;
  const std::string original = version_1();
  const Model expected = load(scratch.holding(original));
  Random random(1);
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text = original;
    for (int edit = 0; edit <= round % 3; ++edit) mutate(text, random);
    CAPTURE(text);
    const Failure failure = outcome([&] {
      const Model model = load(scratch.holding(text));
      REQUIRE(model.mixture() == expected.mixture());
      REQUIRE(column_names(model) == column_names(expected));
      REQUIRE(model.flags().size() == 2);
      ++accepted;
    });
    REQUIRE((failure.status == GPUEM_OK || failure.status == GPUEM_DAMAGED_FILE ||
             failure.status == GPUEM_NEWER_FILE));
  }
  CHECK(accepted > 0);
}

}  // namespace test
