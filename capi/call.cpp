#include "call.hpp"

#include <new>

#include "gpu.hpp"

namespace gpuem::capi {

static_assert(static_cast<int>(Failure::kInternal) == GPUEM_INTERNAL_ERROR);

gpuem_status run_guarded(gpuem_call* call, const void* closure,
                         void (*invoke)(const void*, Call&)) noexcept {
  constexpr int kMostThreads = 1024;
  gpuem_call defaults;
  if (call == nullptr) {
    gpuem_call_init(&defaults, sizeof defaults);
    call = &defaults;
  }
  if (call->size < sizeof *call) return GPUEM_INVALID_ARGUMENT;  // no place for a message
  Naming naming{call->index_base, {}};
  const auto report = [&](gpuem_status status, const char* text) {
    spell_out(text, naming, call->message);
    return status;
  };
  if (call->threads < 0) return report(GPUEM_INVALID_ARGUMENT, "threads must not be negative");
  if (call->index_base != 0 && call->index_base != 1) {
    return report(GPUEM_INVALID_ARGUMENT, "index_base must be 0 or 1");
  }
  if (call->column_name_count < 0) {
    return report(GPUEM_INVALID_ARGUMENT, "column_name_count must not be negative");
  }
  if (call->column_names != nullptr) {
    naming.column_names = std::span(call->column_names, call->column_name_count);
  }
  try {
    check_size(*call, "gpuem_call");
    Call context{{call->stream, Team(std::min(call->threads, kMostThreads))}, naming};
    invoke(closure, context);
    return report(GPUEM_OK, "");
  } catch (const Error& error) {
    return report(static_cast<gpuem_status>(error.failure()), error.what());
  } catch (const std::bad_alloc&) {
    return report(GPUEM_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return report(GPUEM_INTERNAL_ERROR, error.what());
  } catch (...) {
    return report(GPUEM_INTERNAL_ERROR, "an unknown exception reached the library");
  }
}

}  // namespace gpuem::capi

int32_t gpuem_version() { return GPUEM_VERSION; }

int32_t gpuem_gpu_count() { return gpuem::gpu::count(); }

void gpuem_call_init(gpuem_call* call, size_t size) { gpuem::capi::initialise(call, size, {}); }
