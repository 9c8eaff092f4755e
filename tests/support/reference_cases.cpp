#include "reference_cases.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

namespace test {
namespace {

using nlohmann::json;

std::filesystem::path folder() {
  const char* chosen = std::getenv("GPUEM_CASES_DIR");
  std::filesystem::path path = chosen != nullptr ? chosen : GPUEM_CASES_DIR;
  if (path.empty()) SKIP("GPUEM_CASES_DIR does not name the reference cases");
  return path;
}

json read_expected(const std::string& name) {
  std::ifstream file(folder() / name / "expected.json");
  if (!file) FAIL("cannot read the case " << folder() / name);
  return json::parse(file);
}

Matrix read_table(const std::string& name) {
  std::ifstream file(folder() / name / "data.csv");
  std::string line;
  std::getline(file, line);
  Matrix table(0, std::ranges::count(line, ',') + 1);
  for (; std::getline(file, line); ++table.rows) {
    std::istringstream cells(line);
    for (std::string cell; std::getline(cells, cell, ',');) {
      table.values.push_back(cell == "NA" ? NAN : std::stod(cell));
    }
  }
  return table;
}

/// A row for each element of the list, which holds vectors or matrices.
Matrix to_matrix(const json& list) {
  Matrix matrix;
  for (const json& row : list) {
    for (const json& part : row) {
      // A number iterates as a list of itself.
      for (const json& value : part) matrix.values.push_back(value.get<double>());
    }
    matrix.columns = std::ssize(matrix.values) / ++matrix.rows;
  }
  return matrix;
}

Mixture to_mixture(const json& object) {
  Mixture mixture;
  mixture.weights = to_matrix(object.at("weights")).values;
  mixture.means = to_matrix(object.at("means"));
  mixture.covariances = to_matrix(object.at("covariances"));
  return mixture;
}

}  // namespace

Case read_case(const std::string& name) {
  json expected = read_expected(name);
  Case result{.name = name,
              .table = read_table(name),
              .optimum = to_mixture(expected["optimum"]),
              .loglik = expected["loglik"].get<double>(),
              .responsibilities_head = to_matrix(expected["responsibilities_head"]),
              .imputed_head = to_matrix(expected["imputed_head"])};
  if (!expected["start"].is_null()) {
    result.start = to_mixture(expected["start"]);
    result.after_one_iteration = to_mixture(expected["after_one_iteration"]);
  }
  return result;
}

std::vector<Case> full_covariance_cases() {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder())) {
    if (entry.is_directory()) names.insert(entry.path().filename());
  }
  std::vector<Case> cases;
  for (const std::string& name : names) {
    if (read_expected(name)["covariance"] == "full") cases.push_back(read_case(name));
  }
  REQUIRE_FALSE(cases.empty());
  return cases;
}

}  // namespace test
