#include "fit/workers.hpp"

#include <Eigen/Cholesky>

namespace gpuem {

bool factorise(Eigen::Ref<Eigen::MatrixXd> matrix) {
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> factor(matrix);
  return factor.info() == Eigen::Success && matrix.diagonal().allFinite();
}

}  // namespace gpuem
