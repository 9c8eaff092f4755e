// The way into the CUDA back end. src/cuda implements it, and no_gpu.cpp in a build without nvcc.
#pragma once

#include <cstddef>
#include <memory>

#include "backend.hpp"
#include "cell_update.hpp"
#include "sampler.hpp"

namespace gpuem::gpu {

/// The GPUs that can be used. Starts the driver.
int count() noexcept;

/// The calling thread's device. Fails with the reason if none can be used.
int current();

/// The GPU whose memory the pointer is in, or kHost. Fails with the reason if none can be used.
int owner(const void* pointer);

/// Whether the host cannot read through the pointer. Does not start the driver.
bool is_device_only(const void* pointer);

/// Memory for the length of the call.
std::shared_ptr<void> allocate(std::size_t bytes, int device, Context& context);

/// Copies bytes between any two places, of which `device` is one, and waits.
void copy_bytes(void* to, const void* from, std::size_t bytes, int device, Context& context);

/// Copies between arrays of one shape on one GPU, converting the elements, and waits.
void copy_on_device(const Array& to, const Array& from, Context& context);

/// Updates the cells, which are on a GPU, and waits.
void update_cells(const CellUpdate& update, Context& context);

/// Fills the rows, which are on a GPU, and waits.
void draw_rows(const Sampler& sampler, Context& context);

/// The table is on a GPU, and the rows stay on it.
std::unique_ptr<Rows> prepare(const Table& table, Type precision, Context& context);

}  // namespace gpuem::gpu
