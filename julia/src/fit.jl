const STOPS = (:converged, :iteration_limit, :cancelled)
const LONGEST_TRACE = 2^20

"""
    GMMEM.FitResult

What [`fit`](@ref) returns.

- `model`, and its `loglik`.
- `converged`, and `stop`, which is `:converged`, `:iteration_limit` or `:cancelled`.
- `iterations`: the passes over the data of the returned start, and `trace`: its log-likelihoods.
- `starts`: how many were tried.
- `device`: `:cpu` or `:cuda`, whichever ran.
- `flags`: a [`Flag`](@ref) for each warning.

# Example
```julia
(; model, loglik, converged) = GMMEM.fit(y, 2)
```
"""
struct FitResult
    model::Model
    loglik::Float64
    converged::Bool
    stop::Symbol
    iterations::Int
    trace::Vector{Float64}
    starts::Int
    device::Symbol
    flags::Vector{Flag}
end

"""
    GMMEM.fit(y, K; keywords...) -> FitResult

Fits a mixture of `K` normals to the rows of `y` by exact maximum likelihood, for values missing at
random. `y` is a [`Data`](@ref), or a table with `Data`'s keywords. Wholly missing rows are left
out. Each [`Flag`](@ref) on the result is also a warning.

- `tolerance`: stop within this of the log-likelihood that the fit is heading to (0.01). With 0,
  run to the limit.
- `max_iterations`: the most passes for a start (10,000).
- `starts`: how many k-means++ starts. By default several, or one if `K` is 1.
- `start`: a [`Model`](@ref) to start from, or some of its parts, as in `(; means)`.
- `accelerate`: `false` runs plain EM, step for step.
- `seed`: the same seed (0) gives the same bits on the same device, whatever the `threads`.
- `ridge`: added to every variance at each step (0).
- `progress`: called as `progress(passes, loglik)` after each pass, with `NaN` while starts are
  compared on a sample. If it returns `true`, the fit stops and returns its best model so far.
- `showprogress`: whether a fit that takes over a second reports on `stderr`. By default it does
  if that is a terminal.

Ctrl-C ends the fit after the pass in hand, frees its memory and throws `InterruptException`.

# Example
```julia
y = [randn(200, 2); randn(100, 2) .+ 6]
y[1:10, 2] .= NaN
deadline = time() + 60
result = GMMEM.fit(y, 2; progress = (passes, loglik) -> time() > deadline)
result.model.means
```
"""
function fit(
    y::Table,
    K::Integer;
    tolerance::Union{Real,Nothing} = nothing,
    max_iterations::Union{Integer,Nothing} = nothing,
    starts::Integer = 0,
    start::Union{Model,NamedTuple} = (;),
    accelerate::Bool = true,
    seed::Integer = 0,
    ridge::Real = 0,
    progress = nothing,
    showprogress::Bool = stderr isa Base.TTY,
    threads::Integer = 0,
    data_options...,
)
    options = C.FitOptions()
    options.tolerance = something(tolerance, options.tolerance)
    options.max_iterations = something(max_iterations, options.max_iterations)
    options.starts, options.accelerate = starts, accelerate
    options.seed, options.ridge = seed % UInt64, ridge
    # With no tolerance the limit is the length of the fit. Otherwise it seldom binds.
    usual = C.DataOptions().passes
    passes = options.tolerance == 0 ? options.max_iterations : min(options.max_iterations, usual)
    monitor = Monitor(progress, showprogress ? stderr : nothing)
    with_data(y, (; components = K, passes, threads); data_options...) do data
        with_call(data.place, threads) do call
            given = start_loans(Int(K), data.columns; (start isa Model ? parts(start) : start)...)
            options.start_weights, options.start_means, options.start_covariances = viewof.(given)
            GC.@preserve given run_fit(call, data, Int(K), options, monitor)
        end
    end
end

# Through the host, because the parts may be on a GPU when the data, and so the stream, is not.
function start_loans(K::Int, D::Int; weights = nothing, means = nothing, covariances = nothing)
    on_host(part) = part === nothing ? part : Array(part)
    return input.((on_host(weights), on_host(means), stacked(covariances, K, D)))
end

function run_fit(call::C.Call, data::Data, K::Int, options::C.FitOptions, monitor::Monitor)
    trace = Vector{Float64}(undef, clamp(options.max_iterations, 0, LONGEST_TRACE) + 1)
    options.trace, options.trace_capacity = pointer(trace), length(trace)
    report = C.FitReport()
    with_handle() do handle
        GC.@preserve trace monitored(monitor, options) do
            checked(C.fit, call, data, K, options, handle, report)
        end
        model = load!(Model(undef, K, data.columns), handle[], call)
        stop = STOPS[report.stop]
        FitResult(
            model, report.loglik, stop === :converged, stop, report.iterations,
            trace[1:report.trace_length], report.starts, DEVICES[report.device+1],
            warn_of_flags(handle[], call),
        )
    end
end
