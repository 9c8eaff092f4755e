// The CPU back end as a plain loop over rows that are sorted by pattern.
#include "cpu/prepare.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gpuem::cpu {
namespace {

class HostRows final : public Rows {
 public:
  HostRows(const Table& table, Type precision) : d(table.columns()), values(table.rows() * d) {
    const int words = mask_words(d);
    const int64_t n = table.rows();
    weights.resize(n);
    masks.assign(n * words, 0);
    found.rows = n;
    found.companions.assign(d * words, 0);
    std::vector<ColumnSums> sums(d);
    for (int64_t i = 0; i < n; ++i) {
      const double weight = table.weight(i);
      if (!is_valid_weight(weight)) {
        found.first_invalid_weight = std::min(found.first_invalid_weight, i);
      }
      found.any_positive_weight |= weight > 0;
      int seen = 0;
      for (int j = 0; j < d; ++j) {
        const double value = values[i * d + j] = table.cell(i, j);
        if (std::isnan(value)) continue;
        if (std::isinf(value)) {
          found.first_infinite_cell = std::min(found.first_infinite_cell, i * d + j);
        }
        sums[j].add(value, weight);
        masks[i * words + j / 32] |= 1U << (j % 32);
        ++seen;
      }
      found.gaps += d - seen;
      weights[i] = seen > 0 ? weight : 0;
      if (!(weights[i] > 0)) continue;
      ++found.usable_rows;
      found.weight += weight;
      for (int j = 0; j < d; ++j) {
        if (std::isnan(values[i * d + j])) continue;
        for (int w = 0; w < words; ++w) found.companions[j * words + w] |= masks[i * words + w];
      }
    }
    for (const ColumnSums& column : sums) found.columns.push_back(column.summary());
    check_table(found);
    type = working_precision(precision, found);
    order.resize(n);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return std::ranges::lexicographical_compare(mask(a), mask(b));
    });
  }

  [[nodiscard]] std::span<const std::uint32_t> mask(int64_t row) const {
    return std::span(masks).subspan(row * mask_words(d), mask_words(d));
  }
  [[nodiscard]] const Summary& summary() const override { return found; }
  [[nodiscard]] int place() const override { return kHost; }
  [[nodiscard]] Type precision() const override { return type; }
  [[nodiscard]] std::unique_ptr<Engine> engine(const Job& job, Context& context) const override;

  void unpack(const Selection& selection, const Array& to, const Array& to_weights,
              Context& /*context*/) const override {
    for (int64_t i = 0; i < found.rows; ++i) {
      const int64_t at = selection.position(i);
      if (at < 0) continue;
      for (int j = 0; j < d; ++j) to.store(to.offset(at, j), values[i * d + j]);
      if (to_weights) to_weights.store(to_weights.offset(at), weights[i]);
    }
  }

  void draw_centres(const Selection& selection, const Seeding& seeding, double* centres,
                    Context& context) const override {
    const int64_t n = selection.count;
    Buffer<double> rows(n * d);
    Buffer<double> shares(n);
    unpack(selection, dense(rows.data(), kHost, n, d), dense(shares.data(), kHost, n), context);
    for (int start = 0; start < seeding.starts; ++start) {
      Buffer<double> nearest(n, 1.0);
      for (int round = 0; round < seeding.components; ++round, centres += d) {
        std::pair<float, int64_t> first{HUGE_VALF, 0};
        for (int64_t i = 0; i < n; ++i) {
          if (round > 0) {
            const double distance = seeding.distance(&rows[i * d], centres - d, 1);
            nearest[i] = round == 1 ? distance : std::min(nearest[i], distance);
          }
          first = std::min(first, {seeding.arrival(start, round, i, shares[i], nearest[i]), i});
        }
        std::copy_n(&rows[first.second * d], d, centres);
      }
    }
  }

  void outer_products(const Mixture& mixture, const Array& responsibilities,
                      std::span<const Array> outer, Context& /*context*/) const override {
    for (int k = 0; k < mixture.components; ++k) {
      const double* mean = mixture.mean(k);
      for (int64_t i = 0; i < found.rows; ++i) {
        for (int a = 0; a < d; ++a) {
          for (int b = 0; b < d; ++b) {
            outer[k].store(outer[k].offset(i, a, b),
                           outer_product(responsibilities(i, k), values[i * d + a] - mean[a],
                                         values[i * d + b] - mean[b]));
          }
        }
      }
    }
  }

  int d;
  Buffer<double> values;
  Buffer<double> weights;
  Buffer<std::uint32_t> masks;
  Buffer<int64_t> order;
  Summary found;
  Type type;
};

class RowLoop final : public Engine {
 public:
  RowLoop(const HostRows& rows, const Job& job)
      : rows_(rows),
        job_(job),
        d_(rows.d),
        totals_(Statistics{job.shape, nullptr}.size()),
        columns_(d_),
        factors_(int64_t{job.shape.components} * d_ * d_),
        constants_(job.shape.components),
        masses_(job.shape.components),
        log_densities_(job.shape.components),
        shares_(job.shape.components),
        white_(d_),
        centred_(int64_t{job.shape.components} * d_) {}

  void start(std::span<const Mixture* const> mixtures) override {
    std::ranges::fill(totals_, 0.0);
    for (int model = 0; model < job_.shape.models; ++model) {
      const Buffer<int64_t>& order = rows_.order;
      for (auto row = order.begin(); row != order.end();) {
        const auto mask = rows_.mask(*row);
        factor(*mixtures[model], *row);
        for (; row != order.end() && std::ranges::equal(rows_.mask(*row), mask); ++row) {
          add_row(*mixtures[model], model, *row);
        }
        if (job_.moments) add_conditional_covariances(model);
      }
    }
  }

  Statistics finish() override { return {job_.shape, totals_.data()}; }

 private:
  /// Cholesky factors with the observed columns first.
  void factor(const Mixture& mixture, int64_t row) {
    observed_ = 0;
    for (int j = 0, last = d_; j < d_; ++j) {
      columns_[std::isnan(rows_.values[row * d_ + j]) ? --last : observed_++] = j;
    }
    for (int k = 0; k < mixture.components; ++k) {
      double* l = &factors_[k * d_ * d_];
      constants_[k] = -0.5 * kLog2Pi * observed_;
      masses_[k] = 0;
      for (int i = 0; i < d_; ++i) {
        for (int j = 0; j <= i; ++j) {
          double sum = mixture.covariance(k)[columns_[i] * d_ + columns_[j]];
          for (int p = 0; p < std::min(j, observed_); ++p) sum -= l[i * d_ + p] * l[j * d_ + p];
          if (j < observed_) sum = i == j ? std::sqrt(sum) : sum / l[j * d_ + j];
          l[i * d_ + j] = sum;
        }
        if (i < observed_) constants_[k] -= std::log(l[i * d_ + i]);
      }
    }
  }

  double complete(const Mixture& mixture, int k, int64_t row) {
    const double* l = &factors_[k * d_ * d_];
    double* z = &centred_[k * d_];
    double distance = 0;
    for (int i = 0; i < d_; ++i) {
      const int j = columns_[i];
      double sum = 0;
      for (int p = 0; p < std::min(i, observed_); ++p) sum += l[i * d_ + p] * white_[p];
      z[j] = i < observed_ ? rows_.values[row * d_ + j] - mixture.mean(k)[j] : sum;
      if (i >= observed_) continue;
      white_[i] = (z[j] - sum) / l[i * d_ + i];
      distance += white_[i] * white_[i];
    }
    return constants_[k] - 0.5 * distance;
  }

  void add_row(const Mixture& mixture, int model, int64_t row) {
    const int components = mixture.components;
    int label = 0;
    for (int k = 0; k < components; ++k) {
      log_densities_[k] = complete(mixture, k, row);
      shares_[k] = log_densities_[k] + std::log(mixture.weights[k]);
      if (shares_[k] > shares_[label]) label = k;
    }
    const double largest = shares_[label];
    double sum = 0;
    for (double& share : shares_) sum += share = std::exp(share - largest);
    for (double& share : shares_) share /= sum;
    const double loglik = observed_ == 0 ? 0 : largest + std::log(sum);
    if (job_.outputs) store(mixture, row, loglik, label);
    const double weight = rows_.weights[row];
    if (weight == 0) return;
    finish().loglik(model) += weight * loglik;
    for (int k = 0; job_.moments && k < components; ++k) {
      const double r =
          weight *
          (job_.assignment ? job_.assignment.responsibility(row, k, components) : shares_[k]);
      const double* z = &centred_[k * d_];
      double* moments = finish().moments(model * components + k);
      masses_[k] += r;
      *moments++ += r;
      for (int i = 0; i < d_; ++i) {
        *moments++ += r * z[i];
        for (int j = 0; j <= i; ++j) *moments++ += r * z[i] * z[j];
      }
    }
  }

  void store(const Mixture& mixture, int64_t row, double loglik, int label) {
    const RowOutputs& outputs = job_.outputs;
    outputs.store_row(row, loglik, label);
    for (int k = 0; k < mixture.components; ++k) {
      outputs.store_component(row, k, log_densities_[k], shares_[k]);
    }
    for (int i = observed_; outputs.completed && i < d_; ++i) {
      const int j = columns_[i];
      double value = 0;
      for (int k = 0; k < mixture.components; ++k) {
        value += shares_[k] * (mixture.mean(k)[j] + centred_[k * d_ + j]);
      }
      outputs.completed.store(outputs.completed.offset(row, j), value);
    }
  }

  void add_conditional_covariances(int model) {
    for (int k = 0; k < job_.shape.components; ++k) {
      double* moments = finish().moments(model * job_.shape.components + k);
      for (int i = observed_; i < d_; ++i) {
        for (int j = observed_; j <= i; ++j) {
          moments[packed(columns_[i] + 1, columns_[j] + 1)] +=
              masses_[k] * factors_[(k * d_ + i) * d_ + j];
        }
      }
    }
  }

  const HostRows& rows_;
  Job job_;
  int64_t d_;
  int observed_ = 0;
  Buffer<double> totals_;
  Buffer<int> columns_;
  Buffer<double> factors_, constants_, masses_, log_densities_, shares_, white_, centred_;
};

std::unique_ptr<Engine> HostRows::engine(const Job& job, Context& /*context*/) const {
  return std::make_unique<RowLoop>(*this, job);
}

}  // namespace

std::unique_ptr<Rows> prepare(const Table& table, Type precision, Context& /*context*/) {
  return std::make_unique<HostRows>(table, precision);
}

}  // namespace gpuem::cpu
