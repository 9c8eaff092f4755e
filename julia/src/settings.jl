# The keywords that fitting, choosing a model and bootstrapping share.

const PARTS = (:weights, :means, :covariances)

struct Settings
    options::C.FitOptions
    constraints::NamedTuple
    monitor::Monitor
    threads::Int
end

"Returns the `Settings`, and the keywords that are left for the data."
function fit_settings(;
    tolerance::Union{Real,Nothing} = nothing,
    max_iterations::Union{Integer,Nothing} = nothing,
    accelerate::Bool = true,
    seed::Integer = 0,
    ridge::Real = 0,
    fixed = (),
    labels::Union{AbstractVector,Nothing} = nothing,
    progress = nothing,
    showprogress::Bool = stderr isa Base.TTY,
    threads::Integer = 0,
    data_options...,
)
    options = C.FitOptions()
    options.tolerance = something(tolerance, options.tolerance)
    options.max_iterations = something(max_iterations, options.max_iterations)
    options.accelerate, options.seed, options.ridge = accelerate, seed % UInt64, ridge
    for part in aslist(fixed)
        options.fixed |= 1 << choice(:fixed, part, PARTS)
    end
    constraints = (; fixed, labels = labels === nothing ? nothing : copy(labels), ridge)
    monitor = Monitor(progress, showprogress ? stderr : nothing)
    return Settings(options, constraints, monitor, threads), data_options
end

"The size of a job of so many `fits`, for the choice of a device."
function expected(settings::Settings, components::Integer, fits::Integer)
    (; tolerance, max_iterations) = settings.options
    # With no tolerance the limit is the length of a fit. Otherwise it seldom binds.
    each = tolerance == 0 ? max_iterations : min(max_iterations, C.DataOptions().passes)
    passes = clamp(widemul(each, max(fits, 1)), Int64)
    return (; components, passes, settings.threads)
end

"Runs `f(call)`, which fits with `settings.options`, under the monitor and with the labels lent."
function fitting(@nospecialize(f), data::Data, settings::Settings, names::Names)
    (; options, constraints, monitor, threads) = settings
    with_call(first_gpu(data.place, place(constraints.labels)), threads, names) do call
        labels = input(constraints.labels)
        options.labels = viewof(labels)
        GC.@preserve labels monitored(() -> f(call), monitor, options)
    end
end
