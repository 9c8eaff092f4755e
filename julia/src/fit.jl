const STOPS = (:converged, :iteration_limit, :cancelled)
const LONGEST_TRACE = 2^20

"""
    GMMEM.FitResult

What [`fit`](@ref) returns.

- `model`, and its `loglik`.
- `aic` and `bic`, where lower is better, from the count of free `parameters` and from `weight`, the
  number of usable rows or their total weight.
- `converged`, and `stop`, which is `:converged`, `:iteration_limit` or `:cancelled`.
- `iterations`: the passes over the data of the returned start, and `trace`: its log-likelihoods.
- `starts`: how many were tried.
- `device`: `:cpu` or `:cuda`, whichever ran.
- `flags`: a [`Flag`](@ref) for each warning.
- `bootstrap`: a [`Bootstrap`](@ref) if `replicates` were asked for, or else `nothing`.
- `constraints`: the fit's `fixed`, `labels` and `ridge`, which its refits use too.

# Example
```julia
(; model, loglik, converged) = GMMEM.fit(y, 2)
```
"""
struct FitResult
    model::Model
    loglik::Float64
    aic::Float64
    bic::Float64
    parameters::Int
    weight::Float64
    converged::Bool
    stop::Symbol
    iterations::Int
    trace::Vector{Float64}
    starts::Int
    device::Symbol
    flags::Vector{Flag}
    bootstrap::Union{Bootstrap,Nothing}
    constraints::NamedTuple
end

"""
    GMMEM.fit(y, K; keywords...) -> FitResult

Fits a mixture of `K` normals to the rows of `y` by exact maximum likelihood, for values missing at
random. `y` is a [`Data`](@ref), or a table with `Data`'s keywords. Wholly missing rows are left
out. Each [`Flag`](@ref) on the result is also a warning.

- `covariance`: `:full`, `:tied`, `:diagonal` or `:spherical`. By default `:full`, or the start's.
- `labels`: each row's component where that is known, and `missing` or 0 elsewhere.
- `fixed`: which of `:weights`, `:means` and `:covariances` stay as they are in `start`.
- `replicates`: how many refits to [`bootstrap`](@ref) afterwards (0).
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
    y,
    K::Integer;
    start::Union{Model,NamedTuple} = (;),
    covariance::Symbol = start isa Model ? start.covariance : :full,
    starts::Integer = 0,
    replicates::Integer = 0,
    keywords...,
)
    settings, data_options = fit_settings(; keywords...)
    options = settings.options
    options.starts, options.covariance = starts, covariancecode(covariance)
    given, names = start isa Model ? (parts(start), start.names) : (start, Names())
    with_matched_data(y, names, expected(settings, K, 1 + replicates); data_options...) do data
        loans = start_loans(covariance, Int(K), data.columns; given...)
        titles = isempty(data.names) ? names : data.names
        run_fit(data, Int(K), settings, loans, titles, Int(replicates))
    end
end

# Through the host, because the parts may be on a GPU when the data, and so the stream, is not.
function start_loans(
    type::Symbol, K::Int, D::Int; weights = nothing, means = nothing, covariances = nothing
)
    lend(part) = input(part === nothing ? part : on_host(part))
    stack = covariances === nothing ? input(nothing) : lend_packed(pack(covariances, type, K, D))
    return Any[lend(weights), lend(means), stack]
end

function run_fit(
    data::Data, K::Int, settings::Settings, start::Vector, names::Names, replicates::Int
)
    options = settings.options
    options.start_weights, options.start_means, options.start_covariances = map(viewof, start)
    GC.@preserve start fit_result(data, settings, names, replicates) do call, handle, report
        checked(C.fit, call, data, K, options, handle, report)
    end
end

"Runs `f(call, handle, report)`, which fits a model, and then any bootstrap of it."
function fit_result(@nospecialize(f), data::Data, settings::Settings, names::Names, replicates::Int)
    options, report = settings.options, C.FitReport()
    trace = Vector{Float64}(undef, clamp(options.max_iterations, 0, LONGEST_TRACE) + 1)
    options.trace, options.trace_capacity = pointer(trace), length(trace)
    model, flags = with_handle() do handle
        GC.@preserve trace fitting(call -> f(call, handle, report), data, settings, names)
        with_call(Host(), settings.threads, names) do call
            Model(handle[], call, names), warn_of_flags(handle[], call)
        end
    end
    stop = STOPS[report.stop]
    refits = replicates == 0 || stop === :cancelled ? nothing :
             run_bootstrap(model, data, replicates, settings)
    return FitResult(
        model, report.loglik, report.aic, report.bic, report.parameters, data.weight,
        stop === :converged, stop, report.iterations, trace[1:report.trace_length], report.starts,
        DEVICES[report.device+1], flags, refits, settings.constraints,
    )
end

# A fit's refits estimate the same thing that it did.
bootstrap(result::FitResult, y; options...) =
    bootstrap(result.model, y; result.constraints..., options...)
imputemultiple(result::FitResult, y, count::Integer; options...) =
    imputemultiple(result.model, y, count; result.constraints..., options...)
