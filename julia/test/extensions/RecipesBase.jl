using RecipesBase: RecipesBase

series(arguments...; keywords...) =
    RecipesBase.apply_recipe(Dict{Symbol,Any}(keywords), arguments...)
styled(drawn, type) = filter(one -> one.plotattributes[:seriestype] === type, drawn)

@testset "clusters" begin
    y, model = table(), named(truth())
    drawn = series(model, namedtable(); columns = (:c, :a), coverage = 0.5)
    @test (drawn[1].plotattributes[:xguide], drawn[1].plotattributes[:yguide]) == ("c", "a")
    points = Dict(one.plotattributes[:label] => one.args for one in styled(drawn, :scatter))
    gaps, second = isnan.(y[:, 3] + y[:, 1]), GMMEM.labels(model, y) .== 2
    @test hcat(points["2"]...) == y[second .& .!gaps, [3, 1]]
    @test hcat(points["2, imputed"]...) == GMMEM.impute(model, y)[second .& gaps, [3, 1]]
    @test sum(length ∘ first, values(points)) == 300

    centred = hcat(styled(drawn, :path)[2].args...) .- model.means[2, [3, 1]]'
    distances = sum(centred / model.covariances[2][[3, 1], [3, 1]] .* centred; dims = 2)
    @test all(exp.(-distances / 2) .≈ 0.5)
    @test length(series(model)) == 2
    @test_throws "two different columns" series(model; columns = (1, 1))
    result = GMMEM.fit(y, 2)
    @test only(series(result, y)).args === (result.model, y)
end

@testset "the criterion by K" begin
    selection = GMMEM.select(table(), [2, 1, 400]; covariance = [:full, :tied])
    _, tied, chosen = series(selection)
    @test (tied.plotattributes[:label], tied.plotattributes[:yguide]) == ("tied", "BIC")
    @test tied.args == ([1, 2], [selection.table[5].bic, selection.table[4].bic])
    @test chosen.args == ([2], [selection.best.bic])
end

@testset "patterns" begin
    drawn = only(series(GMMEM.Patterns((a = [1, 2, 3], b = [missing, missing, 1]))))
    @test drawn.args[3] == [0 1; 0 0]
    @test drawn.plotattributes[:xticks][2] == ["a", "b"]
    @test drawn.plotattributes[:yticks][2] == ["2", "1"]
    @test size(only(series(GMMEM.Patterns(table()); commonest = 2)).args[3]) == (2, 3)
end
