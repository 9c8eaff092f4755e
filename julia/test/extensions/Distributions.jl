using Distributions: Exponential, MixtureModel, MvNormal, Normal, logpdf

@testset "a $type model" for type in (:full, :tied, :diagonal, :spherical)
    model = typed(type)
    mixture, rows = MixtureModel(model), GMMEM.simulate(model, 20; seed = 1).rows
    @test logpdf(mixture, permutedims(rows)) ≈ GMMEM.rowlogliks(model, rows)
    @test convert(GMMEM.Model, convert(MixtureModel, model)) == model
    @test GMMEM.Model(mixture; covariance = :full).covariances == model.covariances
end

let mixture = MixtureModel([Normal(0, 2), Normal(5, 1)], [0.3, 0.7]), x = [0.5, 4.0]
    @test GMMEM.rowlogliks(GMMEM.Model(mixture), x) ≈ logpdf.(mixture, x)
    @test GMMEM.Model(mixture; names = [:x]).names == ["x"]
end
@test GMMEM.Model(MixtureModel([MvNormal([0, 1], I), MvNormal([2, 3], [2 1; 1 2])])) ==
      GMMEM.Model([0.5, 0.5], [0 1; 2 3], [[1 0; 0 1], [2 1; 1 2]])
@test_throws "Exponential is not normal" GMMEM.Model(MixtureModel([Exponential()]))
