# The mirror of gpuem.h, and the one checked call through which everything reaches it.

const Handle = Ptr{Cvoid}
const Message = NTuple{512,UInt8}

const HOST, DEVICE = Int32(1), Int32(2)
const OK, SHAPE_MISMATCH, NO_GPU, OUT_OF_MEMORY = 0, 3, 10, 11
const FAILURES = (:no_gpu, :out_of_memory, :cuda, :internal)  # from NO_GPU on
const DEVICES = (:auto, :cpu, :cuda)  # from 0 on
const STOPS = (:converged, :iteration_limit, :cancelled)
const FLAGS = (:not_converged, :collapsed, :starved, :constant_column, :collinear, :unidentified)

struct CArray
    data::Ptr{Cvoid}
    type::Int32
    memory::Int32
    rank::Int64
    shape::NTuple{3,Int64}
    strides::NTuple{3,Int64}
end

mutable struct CCall
    size::Csize_t
    stream::Ptr{Cvoid}
    threads::Int32
    index_base::Int32
    message::Message
    CCall() = initialise!(new(), :gpuem_call_init)
end

mutable struct CDataOptions
    size::Csize_t
    device::Int32
    precision::Int32
    missing_value::Float64
    observed::Ptr{CArray}
    weights::Ptr{CArray}
    components::Int64
    passes::Int64
    CDataOptions() = initialise!(new(), :gpuem_data_options_init)
end

mutable struct CDataInfo
    size::Csize_t
    rows::Int64
    columns::Int64
    usable_rows::Int64
    gaps::Int64
    weight::Float64
    device::Int32
    gpu::Int32
    precision::Int32
    CDataInfo() = initialise!(new(), :gpuem_data_info_init)
end

mutable struct CModelInfo
    size::Csize_t
    components::Int64
    columns::Int64
    parameters::Int64
    flags::Int64
    CModelInfo() = initialise!(new(), :gpuem_model_info_init)
end

mutable struct CFlag
    size::Csize_t
    kind::Int32
    component::Int32
    columns::NTuple{2,Int32}
    message::Message
    CFlag() = initialise!(new(), :gpuem_flag_init)
end

mutable struct CFitOptions
    size::Csize_t
    tolerance::Float64
    max_iterations::Int64
    starts::Int32
    accelerate::Int32
    seed::UInt64
    ridge::Float64
    start_weights::Ptr{CArray}
    start_means::Ptr{CArray}
    start_covariances::Ptr{CArray}
    progress::Ptr{Cvoid}
    user::Ptr{Cvoid}
    trace::Ptr{Float64}
    trace_capacity::Int64
    CFitOptions() = initialise!(new(), :gpuem_fit_options_init)
end

mutable struct CFitReport
    size::Csize_t
    loglik::Float64
    iterations::Int64
    trace_length::Int64
    stop::Int32
    starts::Int32
    device::Int32
    CFitReport() = initialise!(new(), :gpuem_fit_report_init)
end

"""
    LibraryError

A failure that is not the arguments' fault: `kind` is `:not_loaded`, `:no_gpu`, `:out_of_memory`,
`:cuda` or `:internal`, and `msg` gives the cause. Bad input throws an `ArgumentError` or a
`DimensionMismatch` instead.

# Example
```julia
try
    GMMEM.Data(y; device = :cuda)
catch error
    error isa GMMEM.LibraryError && error.kind == :no_gpu || rethrow()
end
```
"""
struct LibraryError <: Exception
    kind::Symbol
    msg::String
end

const LIBRARY = Ref(C_NULL)

@noinline function load_library()
    root = dirname(dirname(@__DIR__))
    built = joinpath(root, "build", "libgpuem.so")
    path = get(ENV, "GPUEM_LIBRARY", "")
    try
        return dlopen(!isempty(path) ? path : isfile(built) ? built : "libgpuem.so.1")
    catch error
        error isa ErrorException || rethrow()
        throw(LibraryError(:not_loaded, """
            libgpuem did not load: $(error.msg)
            Build it with `cmake -S . -B build && cmake --build build` in gpuem's source folder, \
            and set ENV["GPUEM_LIBRARY"] to the path of libgpuem.so."""))
    end
end

"The address of a function. The library loads on first use, so a wrong path can be mended."
function entry(name::Symbol)
    LIBRARY[] == C_NULL && (LIBRARY[] = load_library())
    return dlsym(LIBRARY[], name)::Ptr{Cvoid}
end

function initialise!(fields::T, name::Symbol) where {T}
    ccall(entry(name), Cvoid, (Ref{T}, Csize_t), fields, sizeof(T))
    return fields
end

function message(fields::T) where {T<:Union{CCall,CFlag}}
    offset = fieldoffset(T, fieldcount(T))
    return GC.@preserve fields unsafe_string(Ptr{UInt8}(raw(fields) + offset))
end

"What C receives for an argument, which the caller must keep alive."
raw(value::Union{Ptr,Int64,UInt64}) = value
raw(::Nothing) = C_NULL
raw(arrays::Vector{CArray}) = pointer(arrays)
raw(object) = pointer_from_objref(object)

"Calls C with plain values, letting other threads collect garbage meanwhile."
@generated function blocking_call(address::Ptr{Cvoid}, values...)
    typed = (:(values[$i]::$(values[i])) for i in eachindex(values))
    call = :($(Expr(:$, :address))($(typed...))::Int32)
    VERSION >= v"1.12" && return :(@ccall gc_safe = true $call)
    return quote
        $(Expr(:meta, :noinline))  # no allocation may be moved in between
        state = @ccall jl_gc_safe_enter()::Int8
        status = @ccall $call
        @ccall jl_gc_safe_leave(state::Int8)::Cvoid
        return status
    end
end

"Calls a function that returns a status, and throws its failure."
function checked(name::Symbol, arguments::Vararg{Any,N}; stream = C_NULL, threads = 0) where {N}
    call = CCall()
    call.stream, call.threads, call.index_base = stream, threads, 1
    for last_try in (false, true)
        status = GC.@preserve arguments call begin
            blocking_call(entry(name), map(raw, arguments)..., raw(call))
        end
        status == OK && break
        status == OUT_OF_MEMORY && !last_try ? reclaim() : throw(failure(status, message(call)))
    end
    return nothing
end

function failure(status::Int32, text::String)
    status == SHAPE_MISMATCH && return DimensionMismatch(text)
    status < NO_GPU && return ArgumentError(text)
    return LibraryError(get(FAILURES, status - NO_GPU + 1, :internal), text)
end

"Frees unreachable `Data`, and what CUDA.jl's pool holds back."
@noinline function reclaim()
    GC.gc()
    extension = Base.get_extension(@__MODULE__, :GMMEMCUDAExt)
    extension === nothing || Base.invokelatest(extension.reclaim)
    return nothing
end

"""
    gpucount()

The number of GPUs that the library can use: 0 without a driver, or if it was built without CUDA.

# Example
```julia
device = GMMEM.gpucount() > 0 ? :cuda : :cpu
```
"""
gpucount() = Int(ccall(entry(:gpuem_gpu_count), Int32, ()))
