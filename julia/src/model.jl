"""
    GMMEM.Model(weights, means, covariances)

A mixture of K normals in D columns: K `weights` that sum to 1, K × D `means`, and a vector of K
D × D `covariances`. The fields have the same names, and are `Float64` copies on the host. You may
change them: every call reads and checks them afresh.

# Example
```julia
model = GMMEM.Model([0.7, 0.3], [0 0; 6 6], [[1 0; 0 1], [2 1; 1 2]])
model.means[2, :]  # [6.0, 6.0]
```
"""
mutable struct Model
    weights::Vector{Float64}
    means::Matrix{Float64}
    covariances::Vector{Matrix{Float64}}

    function Model(weights::AbstractVector, means::AbstractMatrix, covariances::AbstractVector)
        model = new(Array(weights), Array(means), map(Array, covariances))
        with_call(call -> with_model(Returns(nothing), model, call), Host())
        return model
    end

    # For the library to fill.
    Model(::UndefInitializer, K::Int, D::Int) =
        new(Vector{Float64}(undef, K), Matrix{Float64}(undef, K, D), Matrix{Float64}[])
end

parts(model::Model) = (; model.weights, model.means, model.covariances)

Base.copy(model::Model) = deepcopy(model)
Base.:(==)(a::Model, b::Model) = parts(a) == parts(b)
Base.hash(model::Model, seed::UInt) = hash(parts(model), seed)

"""
    GMMEM.Flag

Something to know about a model, which is still usable. `kind` is `:not_converged`, `:collapsed`,
`:starved`, `:constant_column`, `:collinear` or `:unidentified`. `component` (or `nothing`) and
`columns` say where, and `message` is the text of the warning.

# Example
```julia
flags = GMMEM.fit([randn(50) ones(50)], 1).flags
[flag.columns for flag in flags if flag.kind == :constant_column]  # [[2]]
```
"""
struct Flag
    kind::Symbol
    component::Union{Int,Nothing}
    columns::Vector{Int}
    message::String
end

const FLAG_KINDS =
    (:not_converged, :collapsed, :starved, :constant_column, :collinear, :unidentified)

"A D × D × K array, seen as the library's K × D × D."
bycomponent(A::Array{Float64,3}) = PermutedDimsArray{Float64,3,(3, 1, 2),(2, 3, 1),typeof(A)}(A)

function stacked(covariances::AbstractVector, K::Int, D::Int)
    if length(covariances) != K
        text = "$K components need $K covariances, not $(length(covariances))"
        throw(Error(:shape_mismatch, text))
    end
    stack = Array{Float64}(undef, D, D, K)
    for (k, covariance) in enumerate(covariances)
        if size(covariance) != (D, D)
            shape = join(size(covariance), " x ")
            text = "the covariance of component $k has shape $shape, but must have shape $D x $D"
            throw(Error(:shape_mismatch, text))
        end
        copyto!(stack, (k - 1) * D^2 + 1, convert(Array, covariance))
    end
    return bycomponent(stack)
end
stacked(::Nothing, ::Int, ::Int) = nothing

"Runs `f(handle)` with a null gpuem_model for a call to fill, and destroys it after."
function with_handle(f::F) where {F}
    handle = Ref(C_NULL)
    try
        return f(handle)
    finally
        handle[] == C_NULL || C.model_destroy(handle[])
    end
end

"Runs `f(handle)` with the library's copy of `model`."
function with_model(f::F, model::Model, call::C.Call) where {F}
    covariances = input(stacked(model.covariances, length(model.weights), size(model.means, 2)))
    with_handle() do handle
        checked(C.model_create, call, input(model.weights), input(model.means), covariances, handle)
        f(handle[])
    end
end

function describe(handle::C.Handle, call::C.Call)
    info = C.ModelInfo()
    checked(C.model_describe, call, handle, info)
    return info
end

"Overwrites `model` with the library's."
function load!(model::Model, handle::C.Handle, call::C.Call)
    K, D = size(model.means)
    stack = Array{Float64}(undef, D, D, K)
    weights, means, covariances = Loan(model.weights), Loan(model.means), Loan(bycomponent(stack))
    checked(C.model_get, call, handle, weights, means, covariances)
    # New matrices, because the caller may have given several components the same one.
    map!(k -> stack[:, :, k], resize!(model.covariances, K), 1:K)
    return model
end

"Returns the flags of the library's model, with a warning for each."
function warn_of_flags(handle::C.Handle, call::C.Call)
    return map(0:describe(handle, call).flags-1) do index
        raw = C.Flag()
        checked(C.model_flag, call, handle, index, raw)
        component = raw.component < 0 ? nothing : raw.component + 1
        columns = [column + 1 for column in raw.columns if column >= 0]
        flag = Flag(get(FLAG_KINDS, raw.kind, :unknown), component, columns, C.text(raw.message))
        @warn flag.message _file = nothing _line = nothing
        flag
    end
end

"""
    GMMEM.nparameters(model)

The number of free parameters, as in AIC and BIC.

# Example
```julia
data = GMMEM.Data(y)
result = GMMEM.fit(data, 2)
bic = GMMEM.nparameters(result.model) * log(data.weight) - 2 * result.loglik
```
"""
nparameters(model::Model) = with_call(Host()) do call
    with_model(handle -> describe(handle, call).parameters, model, call)
end

"""
    GMMEM.simulate!(rows, [labels], model; seed, threads) -> rows
    GMMEM.simulate(model, n; seed, threads) -> (; rows, labels)

Fills the n × D `rows` with independent draws from the model, and the n `labels` with their
components. By default the seed comes from Julia's own generator.

# Example
```julia
rows, labels = GMMEM.simulate(model, 1000; seed = 1)
```
"""
simulate!, simulate

function simulate!(
    rows::AbstractMatrix,
    labels::Union{AbstractVector,Nothing},
    model::Model;
    seed::Integer = rand(UInt64),
    threads::Integer = 0,
)
    with_call(first_gpu(place(rows), place(labels)), threads) do call
        draws, components = output(rows), output(labels, Int)
        with_model(model, call) do handle
            checked(C.sample, call, handle, seed % UInt64, draws, components)
        end
        deliver!(labels, components)
        deliver!(rows, draws)
    end
end
simulate!(rows::AbstractMatrix, model::Model; options...) =
    simulate!(rows, nothing, model; options...)

function simulate(model::Model, n::Integer; options...)
    rows, labels = Matrix{Float64}(undef, n, size(model.means, 2)), Vector{Int}(undef, n)
    simulate!(rows, labels, model; options...)
    return (; rows, labels)
end
