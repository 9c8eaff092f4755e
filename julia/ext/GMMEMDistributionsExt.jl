"Converts between `GMMEM.Model` and `Distributions.MixtureModel`."
module GMMEMDistributionsExt

using Distributions: Distributions, MixtureModel, MvNormal, Normal, components, params, probs
using Distributions.PDMats: PDiagMat, PDMat, ScalMat
using GMMEM: GMMEM, Model
using LinearAlgebra: Diagonal, Symmetric, diag

function Distributions.MixtureModel(model::Model)
    K, type = length(model.weights), model.covariance
    GMMEM.check(model)
    scales = type === :tied ? fill(scale(first(model.covariances), type), K) :
             [scale(covariance, type) for covariance in model.covariances]
    return MixtureModel([MvNormal(model.means[k, :], scales[k]) for k in 1:K], copy(model.weights))
end

function scale(covariance::AbstractMatrix, type::Symbol)
    type === :spherical && return ScalMat(size(covariance, 1), first(covariance))
    type === :diagonal && return PDiagMat(diag(covariance))
    return PDMat(Matrix(Symmetric(covariance)))
end

function GMMEM.Model(mixture::MixtureModel; covariance = nothing, names = ())
    normals = map(moments, components(mixture))
    scales = map(last, normals)
    matrices = [isdiagonal(S) ? Diagonal(diag(S)) : Matrix(S) for S in scales]
    return Model(
        probs(mixture), stack(first, normals; dims = 1), matrices;
        covariance = something(covariance, covariancetype(scales)), names,
    )
end

moments(normal::MvNormal) = params(normal)
moments(normal::Normal) = ([normal.μ], PDMat(fill(normal.σ^2, 1, 1)))
moments(other) = throw(GMMEM.Error(:invalid_argument, "a $(nameof(typeof(other))) is not normal"))

isdiagonal(scale) = scale isa Union{ScalMat,PDiagMat}

function covariancetype(scales::Vector)
    all(S -> S isa ScalMat, scales) && return :spherical
    all(isdiagonal, scales) && return :diagonal
    return length(scales) > 1 && all(S -> S === first(scales), scales) ? :tied : :full
end

Base.convert(::Type{MixtureModel}, model::Model) = MixtureModel(model)
Base.convert(::Type{Model}, mixture::MixtureModel) = Model(mixture)

end
