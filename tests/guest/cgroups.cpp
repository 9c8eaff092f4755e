// CPU quotas, read from folders laid out like the kernel's.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include "cgroup.hpp"

namespace test {
namespace {

using File = std::pair<const char*, const char*>;

double cores(const char* membership, std::initializer_list<File> files) {
  std::string root = std::filesystem::temp_directory_path() / "gpuem-cgroup-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  std::ofstream(root + "/membership") << membership;
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = root + "/sys/" + name;
    create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const double result = gpuem::cgroup_cores(root + "/membership", root + "/sys");
  std::filesystem::remove_all(root);
  return result;
}

}  // namespace

TEST_CASE("The smallest quota on the way up a version 2 cgroup counts", "[guest]") {
  CHECK(cores("0::/\n", {{"cpu.max", "150000 100000"}}) == 1.5);
  CHECK(cores("0::/a/b/c\n", {{"a/b/c/cpu.max", "max 100000"},
                              {"a/b/cpu.max", "800000 100000"},
                              {"a/cpu.max", "150000 50000"},
                              {"other/cpu.max", "100000 100000"}}) == 3);
}

TEST_CASE("A version 1 quota counts, in a container or outside", "[guest]") {
  const char* membership = "3:cpuset:/other\n2:cpu,cpuacct:/jobs/a\n0::/\n";
  // A container sees its own group as the root.
  CHECK(cores(membership,
              {{"cpu/cpu.cfs_quota_us", "200000"}, {"cpu/cpu.cfs_period_us", "100000"}}) == 2);
  CHECK(cores(membership, {{"cpu/cpu.cfs_quota_us", "-1"},
                           {"cpu/cpu.cfs_period_us", "100000"},
                           {"cpu/jobs/cpu.cfs_quota_us", "400000"},
                           {"cpu/jobs/cpu.cfs_period_us", "100000"},
                           {"cpu/other/cpu.cfs_quota_us", "100000"},
                           {"cpu/other/cpu.cfs_period_us", "100000"}}) == 4);
}

TEST_CASE("Without a quota, cgroups set no limit", "[guest]") {
  CHECK(cores("", {}) == HUGE_VAL);
  CHECK(cores("0::/a\n", {{"a/cpu.max", "max 100000"}}) == HUGE_VAL);
}

}  // namespace test
