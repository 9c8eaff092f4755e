const CRITERIA = (:bic, :aic, :icl)

const Candidate = @NamedTuple begin
    components::Int
    covariance::Symbol
    parameters::Int
    loglik::Float64
    aic::Float64
    bic::Float64
    icl::Float64
    stop::Symbol
    flags::Int
end

"""
    GMMEM.Selection

What [`select`](@ref) returns. `best` is the [`FitResult`](@ref) of `table[chosen]`, which has the
lowest `criterion`. `table` is a vector of named tuples, and so a Tables.jl table, with

- `components`, `covariance`, `parameters`, `loglik`, `aic`, `bic` and `icl`;
- `stop`, as in a `FitResult`, or `:not_fitted` if there are too few rows or the call was cancelled;
- `flags`: how many the fit raised.

# Example
```julia
[row.bic for row in GMMEM.select(y, 1:4).table]
```
"""
struct Selection
    table::Vector{Candidate}
    chosen::Int
    criterion::Symbol
    best::FitResult
end

"""
    GMMEM.select(y, Ks; covariance = :full, criterion = :bic, keywords...) -> Selection

Fits each number of components in `Ks` with each type in `covariance`, and chooses by `:bic`, `:aic`
or `:icl`. A model with a collapsed or starved component wins only if all have one. The keywords are
those of [`fit`](@ref), without `start` and `fixed`.

# Example
```julia
selection = GMMEM.select(y, 1:5; covariance = [:full, :diagonal])
selection.best.model
```
"""
function select(
    y,
    Ks;
    covariance = :full,
    criterion::Symbol = :bic,
    starts::Integer = 0,
    replicates::Integer = 0,
    keywords...,
)
    settings, data_options = fit_settings(; keywords...)
    settings.options.starts = starts
    codes = [covariancecode(type) for type in aslist(covariance)]
    candidates = C.Candidate[C.Candidate(K, code) for code in codes for K in Ks]
    job = expected(settings, maximum(Ks; init = 1), length(candidates) + replicates)
    with_data(y, job; data_options...) do data
        run_select(data, candidates, criterion, settings, Int(replicates))
    end
end

function run_select(
    data::Data, candidates::Vector, criterion::Symbol, settings::Settings, replicates::Int
)
    code, chosen = choice(:criterion, criterion, CRITERIA), Ref{Int64}()
    best = fit_result(data, settings, data.names, replicates) do call, handle, report
        checked(
            C.select, call, data, candidates, length(candidates), code, settings.options, handle,
            chosen, report,
        )
    end
    return Selection(map(tablerow, candidates), chosen[] + 1, criterion, best)
end

tablerow(raw::C.Candidate) = Candidate((
    raw.components, COVARIANCES[raw.covariance+1], raw.parameters, raw.loglik, raw.aic, raw.bic,
    raw.icl, get(STOPS, raw.stop, :not_fitted), raw.flags,
))
