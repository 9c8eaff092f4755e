"Lets GMMEM read and write `CuArray`s in place, on the calling task's stream."
module GMMEMCUDAExt

using CUDA: CUDA, CuArray, CuContext
using GMMEM: GMMEM

struct GPU <: GMMEM.Place
    context::CuContext
end

GMMEM.place(A::CuArray) = GPU(CUDA.context(A))
GMMEM.isstrided(::CuArray) = true

GMMEM.allocate(gpu::GPU, ::Type{T}, dims::Dims) where {T} =
    CUDA.context!(() -> CuArray{T}(undef, dims), gpu.context)

# Callers take an array's pointer inside `f`, anew for each call: that is what makes CUDA.jl wait
# for the stream that last used the array, and hand it to this one.
GMMEM.with_stream(f, gpu::GPU) =
    CUDA.context!(() -> f(Ptr{Cvoid}(CUDA.stream().handle)), gpu.context)

# CUDA.jl's pool keeps the memory of freed arrays, even from a fit of a host array on the GPU.
function GMMEM.reclaim(::Union{GMMEM.Host,GPU})
    GC.gc()
    CUDA.functional() && CUDA.reclaim()
    return nothing
end

end
