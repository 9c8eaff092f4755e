// The ways to hand over an array: element types, layouts, and marks for gaps.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "support/backends.hpp"
#include "support/handles.hpp"
#include "support/oracle.hpp"
#include "support/problems.hpp"

namespace test {
namespace {

enum class Layout { kRowMajor, kColumnMajor, kStrided, kReversed };

constexpr Layout kLayouts[] = {Layout::kRowMajor, Layout::kColumnMajor, Layout::kStrided,
                               Layout::kReversed};
constexpr int32_t kRealTypes[] = {GPUEM_F64, GPUEM_F32};
constexpr int32_t kAllTypes[] = {GPUEM_F64, GPUEM_F32, GPUEM_I64, GPUEM_I32, GPUEM_U8};

/// Calls `use` with a value of the element type.
template <class Use>
void with_type(int32_t type, const Use& use) {
  if (type == GPUEM_F64) use(double{});
  if (type == GPUEM_F32) use(float{});
  if (type == GPUEM_I64) use(int64_t{});
  if (type == GPUEM_I32) use(int32_t{});
  if (type == GPUEM_U8) use(uint8_t{});
}

/// An array of any type and layout, inside a larger block that shows stray writes.
class Stored {
 public:
  /// `shape` is read from a contiguous descriptor. Without `values`, the elements are filler.
  Stored(const gpuem_array& shape, int32_t type, Layout layout, const Vector& values = {})
      : array_(shape) {
    array_.type = type;
    const int64_t span = lay_out(layout);
    with_type(type, [&](auto element) { width_ = sizeof element; });
    block_.assign((span + 2 * kMargin) * width_, kFiller);
    array_.data = &block_[(kMargin + (layout == Layout::kReversed ? span - 1 : 0)) * width_];
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      with_type(type, [&](auto element) {
        element = static_cast<decltype(element)>(values[i]);
        std::memcpy(address(i), &element, width_);
      });
    }
    original_ = block_;
  }
  Stored(const Matrix& matrix, int32_t type, Layout layout)
      : Stored(describe(matrix), type, layout, matrix.values) {}
  Stored(const Stored&) = delete;

  [[nodiscard]] const gpuem_array* get() const { return &array_; }
  [[nodiscard]] bool unchanged() const { return block_ == original_; }

  /// The elements in row-major order. Fails the test if a byte outside them has changed.
  Vector take() {
    Vector values(std::reduce(array_.shape, array_.shape + array_.rank, 1, std::multiplies()));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      with_type(array_.type, [&](auto element) {
        std::memcpy(&element, address(i), width_);
        values[i] = static_cast<double>(element);
      });
      std::memset(address(i), kFiller, width_);
    }
    CHECK(unchanged());
    return values;
  }

 private:
  static constexpr int64_t kMargin = 65;  // odd, so that elements have only their own alignment
  static constexpr unsigned char kFiller = 0x7b;

  /// Sets the strides, and returns how many elements they span.
  int64_t lay_out(Layout layout) {
    int64_t span = layout == Layout::kStrided ? 3 : 1;
    for (int64_t i = 0; i < array_.rank; ++i) {
      const int64_t axis = layout == Layout::kColumnMajor ? i : array_.rank - 1 - i;
      array_.strides[axis] = layout == Layout::kReversed ? -span : span;
      span *= array_.shape[axis] + (layout == Layout::kStrided ? 1 : 0);
    }
    return span;
  }

  [[nodiscard]] unsigned char* address(int64_t index) const {
    int64_t offset = 0;
    for (int64_t axis = array_.rank - 1; axis >= 0; index /= array_.shape[axis--]) {
      offset += index % array_.shape[axis] * array_.strides[axis];
    }
    return static_cast<unsigned char*>(array_.data) + offset * width_;
  }

  gpuem_array array_;
  int64_t width_ = 0;
  std::vector<unsigned char> block_;
  std::vector<unsigned char> original_;
};

constexpr int64_t kRows = 203;
constexpr int64_t kColumns = 5;
constexpr int64_t kComponents = 3;

/// Values from 1 to 255 and weights from 0 to 3 that are whole, so that every type holds them.
Problem whole_numbers() {
  Problem problem = generate({.rows = kRows,
                              .columns = kColumns,
                              .components = kComponents,
                              .missing = 0.25,
                              .weighted = true});
  for (double& value : problem.table.values) value = std::round(128 + 16 * value);
  for (double& value : problem.weights) value = std::round(value);
  for (double& value : problem.truth.means.values) value = 128 + 16 * value;
  for (double& value : problem.truth.covariances.values) value *= 16 * 16;
  return problem;
}

Matrix with_gaps_as(Matrix table, double mark) {
  std::ranges::replace_if(table.values, [](double value) { return std::isnan(value); }, mark);
  return table;
}

Matrix mask_of(Matrix table, double observed) {
  for (double& value : table.values) value = std::isnan(value) ? 0 : observed;
  return table;
}

Vector rounded(Vector values, int32_t type) {
  for (double& value : values) value = type == GPUEM_F32 ? static_cast<float>(value) : value;
  return values;
}

/// Checks that the two hold the same table and weights, to the last bit of each result.
void check_same(const Data& data, const Data& plain, const Model& model) {
  CHECK(data.info().gaps == plain.info().gaps);
  CHECK(data.info().usable_rows == plain.info().usable_rows);
  CHECK(loglik(data, model) == loglik(plain, model));
  CHECK(impute(data, model) == impute(plain, model));
}

}  // namespace

BACKEND_TEST_CASE("Tables, masks and weights may have any type and layout", "[arrays]") {
  const Problem problem = whole_numbers();
  const Model model(problem.truth);
  const Data plain(problem.table, device, GPUEM_F64, problem.weights);
  for (const int32_t type : kAllTypes) {
    for (const Layout layout : kLayouts) {
      CAPTURE(type, layout);
      const Stored values(with_gaps_as(problem.table, 0), type, layout);
      const Stored mask(mask_of(problem.table, 2), type, layout);
      const Stored weights(describe(problem.weights), type, layout, problem.weights);
      DataOptions masked(device, GPUEM_F64);
      masked.weights = weights.get();
      DataOptions coded = masked;
      masked.observed = mask.get();
      coded.missing_value = 0;
      check_same(Data(*values.get(), masked), plain, model);
      check_same(Data(*values.get(), coded), plain, model);
      CHECK((values.unchanged() && mask.unchanged() && weights.unchanged()));
    }
  }
}

BACKEND_TEST_CASE("Every way to mark a gap gives the same table", "[arrays]") {
  const Problem problem = whole_numbers();
  const Model model(problem.truth);
  const Data plain(problem.table, device);
  for (const int32_t type : kRealTypes) {
    const auto check_marks = [&](const Matrix& table, double missing_value, const Matrix* mask) {
      CAPTURE(type, missing_value);
      const gpuem_array observed = describe(mask != nullptr ? *mask : table);
      DataOptions options(device, GPUEM_F64);
      options.missing_value = missing_value;
      if (mask != nullptr) options.observed = &observed;
      check_same(Data(*Stored(table, type, Layout::kRowMajor).get(), options), plain, model);
    };
    // -99.9 is not exact in f32, and 1e30 would be past the range in which f32 is safe.
    for (const double mark : {0.0, -99.9, 1e30}) {
      check_marks(with_gaps_as(problem.table, mark), mark, nullptr);
    }
    check_marks(with_gaps_as(problem.table, -0.0), 0, nullptr);
    check_marks(with_gaps_as(problem.table, -NAN), NAN, nullptr);

    Matrix mask = mask_of(problem.table, 1);
    check_marks(with_gaps_as(problem.table, HUGE_VAL), NAN, &mask);  // what is masked is not read

    Matrix mixed = problem.table;
    for (size_t cell = 0; cell < mixed.values.size(); ++cell) {
      if (!std::isnan(mixed.values[cell])) continue;
      mixed.values[cell] = Vector{NAN, -1, 77}[cell % 3];
      mask.values[cell] = cell % 3 == 2 ? 0 : 1;
    }
    check_marks(mixed, -1, &mask);
  }
}

BACKEND_TEST_CASE("Zero is a value unless it is named as missing", "[arrays]") {
  const Matrix table = {{0, 1}, {2, 0}, {0, 0}, {NAN, 3}};
  const Mixture mixture(1, 2);
  const Data data(table, device);
  CHECK(data.info().gaps == 1);
  CHECK(data.info().usable_rows == 4);
  CHECK(difference(loglik(data, Model(mixture)), oracle(table, mixture).loglik) <= 1e-14);

  DataOptions options(device);
  options.missing_value = 0;
  const gpuem_data_info coded = Data(describe(table), options).info();
  CHECK(coded.gaps == 5);
  CHECK(coded.usable_rows == 3);
}

BACKEND_TEST_CASE("Data describes itself", "[arrays]") {
  const Matrix table = {{1, 2, NAN}, {NAN, NAN, NAN}, {3, 4, 5}, {6, NAN, 7}};
  const gpuem_data_info info = Data(table, device, 0, {1.5, 9, 0, 2}).info();
  CHECK(info.rows == 4);
  CHECK(info.columns == 3);
  CHECK(info.usable_rows == 2);
  CHECK(info.gaps == 5);
  CHECK(info.weight == 3.5);
  CHECK(info.device == device);
  CHECK((info.gpu == -1) == (device == GPUEM_CPU));
}

BACKEND_TEST_CASE("The default precision is f32 only for f32 data that is safe in it", "[arrays]") {
  const auto precision = [&](double value, int32_t type) {
    const Stored values(Matrix(4, 2, value), type, Layout::kRowMajor);
    return Data(*values.get(), DataOptions(device)).info().precision;
  };
  for (const int32_t type : kAllTypes) {
    CHECK(precision(3, type) == (type == GPUEM_F32 ? GPUEM_F32 : GPUEM_F64));
  }
  CHECK(precision(1e25, GPUEM_F32) == GPUEM_F64);
  CHECK(precision(1e-25, GPUEM_F32) == GPUEM_F64);
}

TEST_CASE("By default, a small table runs on the CPU", "[arrays]") {
  CHECK(Data(whole_numbers().table, GPUEM_AUTO).info().device == GPUEM_CPU);
}

BACKEND_TEST_CASE("A stride of zero repeats an input", "[arrays]") {
  const Problem problem = whole_numbers();
  const Matrix row = problem.table.select({0});
  const double weight = 2;
  gpuem_array values = gpuem_matrix(row.values.data(), GPUEM_F64, GPUEM_HOST, kRows, kColumns);
  gpuem_array weights = gpuem_vector(&weight, GPUEM_F64, GPUEM_HOST, kRows);
  values.strides[0] = weights.strides[0] = 0;
  DataOptions options(device);
  options.weights = &weights;
  check_same(Data(values, options),
             Data(row.select(Labels(kRows, 0)), device, GPUEM_F64, Vector(kRows, weight)),
             Model(problem.truth));
}

BACKEND_TEST_CASE("Handles keep no pointer to the caller's arrays", "[arrays]") {
  Problem problem = whole_numbers();
  const Data data(problem.table, device, GPUEM_F64, problem.weights);
  const Model model(problem.truth);
  const double before = loglik(data, model);
  for (Vector* values : {&problem.table.values, &problem.weights, &problem.truth.weights,
                         &problem.truth.means.values, &problem.truth.covariances.values}) {
    std::ranges::fill(*values, 1);
  }
  CHECK(loglik(data, model) == before);
}

BACKEND_TEST_CASE("Per-row results may have any type and layout", "[arrays]") {
  const Problem problem = whole_numbers();
  const Data data(problem.table, device);
  const Model model(problem.truth);
  const Matrix shares = estep(data, model).responsibilities;
  const Prediction prediction = predict(data, model);
  for (const int32_t type : kRealTypes) {
    for (const Layout layout : kLayouts) {
      CAPTURE(type, layout);
      const auto check_output = [&](auto operation, const Matrix& expected) {
        Stored output(describe(expected), type, layout);
        REQUIRE(operation(data.get(), model.get(), output.get(), nullptr) == GPUEM_OK);
        CHECK(difference(output.take(), rounded(expected.values, type)) == 0);
      };
      check_output(gpuem_log_densities, log_densities(data, model));
      check_output(gpuem_densities, densities(data, model));
      check_output(gpuem_impute, impute(data, model));

      Stored output(describe(shares), type, layout);
      REQUIRE(gpuem_estep(data.get(), model.get(), output.get(), nullptr, nullptr) == GPUEM_OK);
      CHECK(difference(output.take(), rounded(shares.values, type)) == 0);

      Stored labels(describe(prediction.labels), type == GPUEM_F64 ? GPUEM_I64 : GPUEM_I32, layout);
      Stored row_loglik(describe(prediction.row_loglik), type, layout);
      REQUIRE(gpuem_predict(data.get(), model.get(), labels.get(), nullptr, nullptr) == GPUEM_OK);
      REQUIRE(gpuem_predict(data.get(), model.get(), nullptr, row_loglik.get(), nullptr) ==
              GPUEM_OK);
      CHECK(labels.take() == Vector(prediction.labels.begin(), prediction.labels.end()));
      CHECK(difference(row_loglik.take(), rounded(prediction.row_loglik, type)) == 0);
    }
  }
}

BACKEND_TEST_CASE("Each array of outer products may have its own type and layout", "[arrays]") {
  const Problem problem = whole_numbers();
  const Data data(problem.table, device);
  const Model model(problem.truth);
  const Matrix shares = random_responsibilities(kRows, kComponents, 1);
  const std::vector<Matrix> expected = outer_products(data, model, shares);
  const gpuem_array shape = gpuem_matrices(nullptr, 0, GPUEM_HOST, kRows, kColumns, kColumns);
  for (const Layout layout : kLayouts) {
    CAPTURE(layout);
    const Stored given(shares, GPUEM_F64, layout);
    Stored outer[] = {{shape, GPUEM_F64, layout},
                      {shape, GPUEM_F32, layout},
                      {shape, GPUEM_F64, Layout::kStrided}};
    const gpuem_array arrays[] = {*outer[0].get(), *outer[1].get(), *outer[2].get()};
    REQUIRE(gpuem_outer_products(data.get(), model.get(), given.get(), arrays, kComponents,
                                 nullptr) == GPUEM_OK);
    for (int64_t k = 0; k < kComponents; ++k) {
      CHECK(difference(outer[k].take(), rounded(expected[k].values, arrays[k].type)) == 0);
    }
    CHECK(given.unchanged());
  }
}

BACKEND_TEST_CASE("Assignments may have any type, layout and index base", "[arrays]") {
  const Problem problem = whole_numbers();
  const Data data(problem.table, device);
  const Model model(problem.truth);
  const Mixture expected = mstep(data, model, describe(problem.labels)).mixture();
  Call from_one;
  from_one.index_base = 1;
  Vector counted(problem.labels.begin(), problem.labels.end());
  for (double& label : counted) ++label;
  for (const int32_t type : kAllTypes) {
    for (const Layout layout : kLayouts) {
      CAPTURE(type, layout);
      const Stored labels(describe(counted), type, layout, counted);
      const Stored shares(one_hot(problem.labels, kComponents), type, layout);
      CHECK(mstep(data, model, *labels.get(), from_one).mixture() == expected);
      CHECK(difference(mstep(data, model, *shares.get()).mixture(), expected) <= 1e-13);
      CHECK((labels.unchanged() && shares.unchanged()));
    }
  }
  Labels predicted = predict(data, model, from_one).labels;
  for (int64_t& label : predicted) --label;
  CHECK(predicted == predict(data, model).labels);
}

TEST_CASE("Parameters and draws may have any type and layout", "[arrays]") {
  const Mixture mixture = whole_numbers().truth;
  const MixtureArrays shapes = describe(mixture);
  const Model model(mixture);
  const Matrix draws = sample(model, kRows, 1).rows;
  for (const int32_t type : kRealTypes) {
    for (const Layout layout : kLayouts) {
      CAPTURE(type, layout);
      Stored weights(shapes.weights, type, layout);
      Stored means(shapes.means, type, layout);
      Stored covariances(shapes.covariances, type, layout);
      REQUIRE(gpuem_model_get(model.get(), weights.get(), means.get(), covariances.get(),
                              nullptr) == GPUEM_OK);
      gpuem_model* copy = nullptr;
      REQUIRE(gpuem_model_create(weights.get(), means.get(), covariances.get(), &copy, nullptr) ==
              GPUEM_OK);
      CHECK(difference(Model(copy).mixture(), mixture) <= (type == GPUEM_F64 ? 0 : 1e-5));
      CHECK(weights.take() == rounded(mixture.weights, type));
      CHECK(means.take() == rounded(mixture.means.values, type));
      CHECK(covariances.take() == rounded(mixture.covariances.values, type));

      Stored rows(describe(draws), type, layout);
      REQUIRE(gpuem_sample(model.get(), 1, rows.get(), nullptr, nullptr) == GPUEM_OK);
      CHECK(difference(rows.take(), rounded(draws.values, type)) == 0);
    }
  }
}

}  // namespace test
