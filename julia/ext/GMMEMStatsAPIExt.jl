"The functions of StatsAPI, which StatsBase and Distributions export too, for fits and models."
module GMMEMStatsAPIExt

using GMMEM: GMMEM, Bootstrap, FitResult, Model
using StatsAPI: StatsAPI

const Estimate = Union{Model,FitResult,Bootstrap}
const Resampled = Union{FitResult,Bootstrap}

modelof(model::Model) = model
modelof(estimate::Resampled) = estimate.model

bootstrapof(bootstrap::Bootstrap) = bootstrap
function bootstrapof(result::FitResult)
    result.bootstrap === nothing || return result.bootstrap
    text = "this fit has no bootstrap; fit with `replicates = 200`, or pass \
            GMMEM.bootstrap(result, y) instead"
    throw(GMMEM.Error(:invalid_argument, text))
end

StatsAPI.fit(::Type{Model}, y, K::Integer; options...) = GMMEM.fit(y, K; options...)
StatsAPI.predict(estimate::Estimate, y; options...) = GMMEM.labels(modelof(estimate), y; options...)

StatsAPI.loglikelihood(result::FitResult) = result.loglik
StatsAPI.loglikelihood(estimate::Estimate, y; options...) =
    GMMEM.loglik(modelof(estimate), y; options...)

StatsAPI.dof(model::Model) = GMMEM.nparameters(model)
StatsAPI.dof(result::FitResult) = result.parameters
StatsAPI.nobs(result::FitResult) = result.weight
StatsAPI.aic(result::FitResult) = result.aic
StatsAPI.bic(result::FitResult) = result.bic

"The component and the two columns of each distinct covariance parameter."
function entries(model::Model)
    (K, D), type = size(model.means), model.covariance
    type === :spherical && return [(k, 1, 1) for k in 1:K]
    type === :diagonal && return [(k, j, j) for k in 1:K for j in 1:D]
    return [(k, i, j) for k in 1:(type === :tied ? 1 : K) for i in 1:D for j in i:D]
end

"`parts`, which are shaped like the model's parameters, in the order of `coef`."
flatten(parts, model::Model) = [
    parts.weights
    vec(permutedims(parts.means))
    [parts.covariances[k][i, j] for (k, i, j) in entries(model)]
]

StatsAPI.coef(estimate::Estimate) = flatten(modelof(estimate), modelof(estimate))

function StatsAPI.coefnames(estimate::Estimate)
    model = modelof(estimate)
    (K, D), type = size(model.means), model.covariance
    names = isempty(model.names) ? string.(1:D) : model.names
    function covariance((k, i, j))
        type === :spherical && return "variance[$k]"
        component = type === :tied ? "" : "$k, "
        i == j && return "variance[$component$(names[i])]"
        return "covariance[$component$(names[i]), $(names[j])]"
    end
    weights, means = ["weight[$k]" for k in 1:K], ["mean[$k, $name]" for k in 1:K for name in names]
    return [weights; means; map(covariance, entries(model))]
end

StatsAPI.stderror(estimate::Resampled) =
    flatten(GMMEM.standarderrors(bootstrapof(estimate)), estimate.model)

function StatsAPI.confint(estimate::Resampled; level::Real = 0.95)
    lower, upper = GMMEM.intervals(bootstrapof(estimate); level)
    return [flatten(lower, estimate.model) flatten(upper, estimate.model)]
end

function StatsAPI.vcov(estimate::Resampled)
    bootstrap, errors = bootstrapof(estimate), StatsAPI.stderror(estimate)
    R = bootstrap.replicates
    refits = stack(flatten(GMMEM.refit(bootstrap, r), estimate.model) for r in 1:R)
    refits .-= sum(refits; dims = 2) ./ R
    covariance = refits * refits' ./ (R - 1)
    # The refits of an unidentified parameter agree only because the data never moved it.
    for i in findall(isinf, errors)
        covariance[i, :] .= covariance[:, i] .= NaN
        covariance[i, i] = Inf
    end
    return covariance
end

end
