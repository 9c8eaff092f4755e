@testset "fits a $type covariance" for type in (:full, :tied, :diagonal, :spherical)
    y = table()
    result = GMMEM.fit(y, 2; covariance = type)
    @test result.model.covariance === type
    @test result.parameters == GMMEM.nparameters(result.model)
    @test result.weight == count(any(!isnan, y; dims = 2))
    @test result.aic ≈ 2 * result.parameters - 2 * result.loglik
    @test result.bic ≈ log(result.weight) * result.parameters - 2 * result.loglik
    @test GMMEM.fit(y, 2; start = result.model).model.covariance === type
    errors = GMMEM.standarderrors(GMMEM.bootstrap(result, y; replicates = 5))
    @test typeof(errors.covariances) === typeof(result.model.covariances)
    @test GMMEM.fit(y, 1; covariance = type).model.covariance === type
end

@testset "fixed parts stay, in the refits too" begin
    y, start = table(), truth()
    result = GMMEM.fit(y, 2; start, fixed = [:weights, :means])
    @test (result.model.weights, result.model.means) == (start.weights, start.means)
    @test result.parameters == 12
    errors = GMMEM.standarderrors(GMMEM.bootstrap(result, y; replicates = 10))
    @test maximum(errors.means) < 1e-12 < minimum(errors.covariances[1])
    @test_throws ":weights, :means or :covariances" GMMEM.fit(y, 2; start, fixed = [:mean])
end

@testset "known labels order the components" begin
    y = table()
    clusters = GMMEM.labels(truth(), y)
    for order in ([1, 2], [2, 1])
        labels = [i <= 30 ? order[clusters[i]] : missing for i in 1:300]
        @test GMMEM.fit(y, 2; labels).model.means[order, :] ≈ truth().means atol = 1
    end
end

@testset "a selection's table" begin
    y = table()
    selection = GMMEM.select(y, [1, 2, 400]; covariance = [:full, :diagonal], criterion = :icl)
    @test [(row.components, row.covariance) for row in selection.table[3:4]] ==
          [(400, :full), (1, :diagonal)]
    @test selection.table[3].stop === :not_fitted
    @test selection.table[4].bic ≈ GMMEM.fit(y, 1; covariance = :diagonal).bic
    @test selection.table[selection.chosen].loglik == selection.best.loglik
    @test occursin(r"ICL chooses 2 comp.*not fitted"s, repr("text/plain", selection))
end

@testset "standard errors and intervals summarise the refits" begin
    y = table()
    refits = GMMEM.fit(y, 2; replicates = 41).bootstrap
    @test (refits.replicates, refits.failures, refits.cancelled) == (41, 0, false)
    means = sort([GMMEM.refit(refits, r).means[2, 3] for r in 1:41])
    @test GMMEM.standarderrors(refits).means[2, 3] ≈ norm(means .- sum(means) / 41) / sqrt(40)
    lower, upper = GMMEM.intervals(refits; level = 0.5)
    @test means[10] <= lower.means[2, 3] <= means[12]
    @test means[30] <= upper.means[2, 3] <= means[32]
    @test_throws "no replicate 42" GMMEM.refit(refits, 42)
    @test_throws "level" GMMEM.intervals(refits; level = 95)
    @test occursin(r"41 replicates, 0 failures.*variances:"s, repr("text/plain", refits))
    @test GMMEM.fit(y, 2).bootstrap === nothing
end

@testset "a callback stops the refits" begin
    y = table()
    model = GMMEM.fit(y, 2).model
    impute(progress) = GMMEM.imputemultiple(model, y, 2; progress)
    stop, fail = (_, _) -> true, (_, _) -> sqrt(-1)
    @test GMMEM.bootstrap(model, y; progress = stop).cancelled
    @test refusal(() -> impute(stop)).status === :interrupted
    @test_throws DomainError impute(fail)
end
