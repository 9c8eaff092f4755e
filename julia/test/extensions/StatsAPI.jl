using StatsAPI: StatsAPI, aic, bic, coef, coefnames, confint, dof, loglikelihood, nobs, predict
using StatsAPI: stderror, vcov

@testset "a $covariance fit" for covariance in (:full, :tied, :diagonal, :spherical)
    y = namedtable()
    result = StatsAPI.fit(GMMEM.Model, y, 2; columns = [:a, :b, :c], covariance, replicates = 30)
    model = result.model
    @test predict(result, y) == predict(model, y) == GMMEM.labels(model, table())
    @test loglikelihood(result) ≈ loglikelihood(model, y)
    @test aic(result) ≈ 2 * dof(result) - 2 * loglikelihood(result)
    @test bic(result) ≈ log(nobs(result)) * dof(model) - 2 * loglikelihood(result)

    estimates = Dict(zip(coefnames(result), coef(result)))
    @test length(estimates) == length(coef(model)) == dof(result) + 1
    @test estimates["mean[2, a]"] == model.means[2, 1]
    name, (i, j) = (
        full = ("covariance[2, a, c]", (1, 3)), tied = ("covariance[a, c]", (1, 3)),
        diagonal = ("variance[2, b]", (2, 2)), spherical = ("variance[2]", (3, 3)),
    )[covariance]
    @test estimates[name] == model.covariances[2][i, j]

    @test sqrt.(diag(vcov(result))) ≈ stderror(result) == stderror(result.bootstrap)
    @test vcov(result)[1, 2] ≈ -vcov(result)[1, 1]  # the two weights sum to 1
    wide, narrow = confint(result), confint(result; level = 0.5)
    @test all(wide[:, 1] .< narrow[:, 1] .< narrow[:, 2] .< wide[:, 2])
    @test all(wide[:, 1] .< coef(result) .< wide[:, 2])
end

@test_throws "replicates" stderror(GMMEM.fit(table(), 2))

@testset "an unidentified covariance" begin
    y = table()
    y[1:150, 1] .= y[151:end, 3] .= NaN
    result = @test_logs (:warn,) GMMEM.fit(y, 1; replicates = 10)
    unknown = coefnames(result) .== "covariance[1, 1, 3]"
    @test isinf.(stderror(result)) == isinf.(diag(vcov(result))) == unknown
    @test confint(result)[unknown, :] == [-Inf Inf]
end
