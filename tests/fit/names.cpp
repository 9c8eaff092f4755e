// Messages and flags name columns by the caller's texts.
#include <cmath>
#include <string>

#include "checks.hpp"
#include "statistics/scratch.hpp"

using namespace test;

namespace {

Call naming(const std::vector<const char*>& names) {
  Call call;
  call.index_base = 1;
  call.column_names = names.data();
  call.column_name_count = std::ssize(names);
  return call;
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

/// Its one flag is about columns 0 and 2.
Model unidentified(int32_t device) {
  Matrix table = normal_table(60, 3, 1);
  for (int64_t i = 0; i < table.rows; ++i) table(i, 2 * (i % 2)) = NAN;
  return fit(Data(table, device), 1).model;
}

/// The words of that flag up to its verb.
std::string subject(const Model& model, const std::vector<const char*>& names) {
  const std::string message = model.flags(naming(names)).at(0).message;
  return message.substr(0, message.find(" are never observed together"));
}

}  // namespace

BACKEND_TEST_CASE("A flag names columns by the caller's texts, kept as they are", "[names]") {
  const Model model = unidentified(device);
  CHECK(subject(model, {"bill", "mass", "体重 (g)"}) == "columns bill and 体重 (g)");
  const std::string odd = "%s%n{0} #1 @1 \0011 \0021\n";
  CHECK(subject(model, {odd.c_str(), "mass", "7"}) == "columns " + odd + " and 7");
  CHECK(subject(model, {}) == "columns 1 and 3");
  CHECK(subject(model, {"bill", "mass"}) == "columns bill and 3");
  CHECK(subject(model, {nullptr, "mass", ""}) == "columns 1 and 3");
  const std::string name = "a" + repeated("🐧", 1000);
  const std::string cut = "a" + repeated("🐧", 29) + "...";
  CHECK(subject(model, {name.c_str(), "", name.c_str()}) == "columns " + cut + " and " + cut);
}

BACKEND_TEST_CASE("A refusal names its column, and numbers its row", "[names]") {
  const std::vector<const char*> names = {"first", "größe"};
  const auto refusal = [&](const Matrix& table, const Call& call) -> std::string {
    return outcome([&] { fit(Data(table, device, GPUEM_F64, {}, call), 1, {}, call); }).what();
  };
  Call call = naming(names);
  CHECK(refusal({{1, HUGE_VAL}, {2, 3}}, call).find("row 1, column größe;") != std::string::npos);
  CHECK(refusal({{1, NAN}, {2, NAN}}, call) == "column größe is never observed");
  call.column_name_count = -1;
  CHECK(refusal({{1, 2}}, call) == "column_name_count must not be negative");
}

TEST_CASE("The flags of a saved model still take the caller's names", "[names]") {
  const Scratch folder;
  const std::string path = folder.path();
  save(unidentified(GPUEM_CPU), path);
  CHECK(subject(load(path), {"bill", "mass", "sex"}) == "columns bill and sex");
}
