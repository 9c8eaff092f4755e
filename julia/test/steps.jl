model, y = problem()
expected = oracle(model, y)

@testset "every step, on a matrix and on Data" begin
    test_steps(model, y, y)
    test_steps(model, y, GMMEM.Data(y; threads = 1))
    test_steps(model, y, replace(y, NaN => 0); missingvalue = 0)
    test_steps(model, y, Float32.(y); rtol = 1e-4)
end

@testset "views and wrappers are read and written in place" begin
    for (array, wrap) in disguises(y)
        before = copy(array)
        @test GMMEM.is_native(wrap(array))
        @test agree(GMMEM.loglikelihoods(model, wrap(array)), expected.logliks)
        @test isequal(array, before)
    end
    blanks = disguises(zero(expected.resp))
    for ((array, wrap), (filled, _)) in zip(blanks, disguises(expected.resp))
        GMMEM.estep!(wrap(array), model, y)
        @test agree(wrap(array), expected.resp)
        @test count(==(7), array) == count(==(7), filled)
    end
end

@testset "other matrices go through a copy" begin
    order = randperm(Xoshiro(1), size(y, 1))
    for table in (with_missing(y), Matrix{Any}(with_missing(y)), big.(y),
                  view(y[order, :], invperm(order), :), reshape(transpose(permutedims(y)), Val(2)))
        @test agree(GMMEM.loglikelihoods(model, table), expected.logliks)
    end
    whole = round.(y .+ 20)
    shifted = GMMEM.Model(model.weights, model.means .+ 20, model.covariances)
    for T in (Int64, Int32, Int8, UInt8, Float16, Rational{Int})
        @test GMMEM.loglikelihood(shifted, T.(replace(whole, NaN => 0)); missingvalue = 0) ==
              GMMEM.loglikelihood(shifted, whole)
    end
    @test GMMEM.Data(Float16[1 9999; 2 3]; missingvalue = 9999).gaps == 1
    @test GMMEM.Data([0 1; 2 0]).gaps == 0
    @test size(GMMEM.Data([1, missing, 3])) == (3, 1)
    for resp in (view(zeros(60, 3), order, :), Matrix{Union{Missing,Float64}}(missing, 60, 3))
        GMMEM.estep!(resp, model, y)
        @test agree(Float64.(resp), expected.resp)
    end
    outer = [view(zeros(60, 4, 4), order, :, :) for _ in 1:3]
    @test agree(map(Array, GMMEM.outerproducts!(outer, model, expected.resp, y)), expected.outer)
end

@testset "options of Data" begin
    weights = rand(Xoshiro(1), 0:2, size(y, 1))
    @test agree(GMMEM.loglikelihood(model, y; weights), weights' * expected.logliks)
    @test GMMEM.Data(with_missing(Float32.(y))).precision == Float32
    @test GMMEM.Data(y; precision = Float32).precision == Float32
    @test eltype(GMMEM.impute(model, Float32.(y); precision = Float64)) == Float64
    @test GMMEM.Data(y; device = :cpu).device == :cpu
end

@testset "a model owns its parameters, and changes to them count" begin
    shared = Matrix(1.0I, 4, 4)
    own = GMMEM.Model([2, 3, 5] .// 10, model.means, [shared, shared, Diagonal(ones(4))])
    GMMEM.mstep!(own, expected.resp, y)
    @test shared == I && allunique(own.covariances)
    own.weights, own.covariances = model.weights, model.covariances
    own.means .= model.means
    @test own == model && hash(own) == hash(model)
    @test agree(GMMEM.loglikelihood(own, y), expected.loglik)
end

@testset "sample" begin
    draws, labels = GMMEM.sample(model, 20_000; seed = 3)
    @test (draws, labels) == GMMEM.sample(model, 20_000; seed = 3)
    @test GMMEM.sample(model, 5) != GMMEM.sample(model, 5)
    @test agree(GMMEM.mstep!(copy(model), labels, draws), model; rtol = 0.05)
end

@testset "tasks share one Data while the collector runs" begin
    data = GMMEM.Data(y)
    tasks = [Threads.@spawn [(GC.gc(false); GMMEM.loglikelihood(model, data)) for _ in 1:10]
             for _ in 1:4]
    @test all(==(GMMEM.loglikelihood(model, data)), reduce(vcat, fetch.(tasks)))
end

@testset "show" begin
    data = GMMEM.Data([1 NaN; NaN NaN; 2 3])
    @test repr(data) == "GMMEM.Data: 3×2 Float64 on the CPU, 3 gaps, 2 usable rows"
    @test repr("text/plain", GMMEM.Model([1], [1 2], [[4 1; 1 9]])) ==
          "GMMEM.Model: 1 component, 2 columns\nweights:\n 1.0\nmeans:\n 1.0  2.0\n" *
          "standard deviations:\n 2.0  3.0"
end
