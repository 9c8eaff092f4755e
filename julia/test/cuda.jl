# Real CuArrays. runtests.jl includes this where there is a GPU; it also runs by itself.
# Arrays are made and checked on the host, so that no Julia kernel has to be compiled.
isdefined(@__MODULE__, :oracle) || include("support.jl")
using CUDA

@testset verbose = true "CUDA" begin
    CUDA.allowscalar(false)
    model, y = problem()
    expected = oracle(model, y)

    @testset "every step" begin
        data = GMMEM.Data(CuArray(y))
        @test data.device == :cuda
        @test GMMEM.predict(model, data) isa CuVector{Int}
        @test GMMEM.impute(model, CuArray(Float32.(y))) isa CuMatrix{Float32}
        test_steps(model, y, data, CuArray)
        test_steps(model, y, CuArray(replace(y, NaN => 0)), CuArray; missingvalue = 0)
        test_steps(model, y, CuArray(Float32.(y)), CuArray; rtol = 1e-4)
    end

    @testset "arrays on the other side from the work" begin
        test_steps(model, y, GMMEM.Data(y; device = :cuda))
        test_steps(model, y, GMMEM.Data(CuArray(y); device = :cpu), CuArray)
        weights = rand(Xoshiro(1), 0:2, size(y, 1))
        total = weights' * expected.logliks
        @test agree(GMMEM.loglikelihood(model, CuArray(y); weights), total)
        @test agree(GMMEM.loglikelihood(model, y; weights = CuArray(weights)), total)
        @test GMMEM.Model(CuArray(model.weights), CuArray(model.means),
                          map(CuArray, model.covariances)) == model
    end

    @testset "views, transposes and reshapes" begin
        for table in (y, with_missing(y)), (array, wrap) in disguises(table)
            @test agree(Array(GMMEM.loglikelihoods(model, wrap(CuArray(array)))), expected.logliks)
        end
        blanks = disguises(zero(expected.resp))
        for ((array, wrap), (filled, _)) in zip(blanks, disguises(expected.resp))
            resp = CuArray(array)
            GMMEM.estep!(wrap(resp), model, CuArray(y))
            @test agree(Array(wrap(Array(resp))), expected.resp)
            @test count(==(7), Array(resp)) == count(==(7), filled)
        end
    end

    @testset "element types and kinds of memory" begin
        single = GMMEM.Data(CuArray(with_missing(Float32.(y))))
        @test (single.precision, single.gaps) == (Float32, count(isnan, y))
        @test agree(GMMEM.loglikelihood(model, single), expected.loglik; rtol = 1e-4)
        whole = round.(y)
        @test agree(GMMEM.loglikelihood(model, CuArray(Int32.(replace(whole, NaN => 99)));
                                        missingvalue = 99), oracle(model, whole).loglik)
        for memory in (CUDA.UnifiedMemory, CUDA.HostMemory)
            @test agree(GMMEM.loglikelihood(model, CuArray{Float64,2,memory}(y)), expected.loglik)
        end
    end

    @testset "a second task waits for the first one's stream" begin
        source, table, ballast = CuArray(y), CuArray(zero(y)), CuArray{UInt8}(undef, 2^28)
        function score(data)
            resp = CuArray(zero(expected.resp))
            return GMMEM.estep!(resp, model, data), resp, CUDA.stream()
        end
        fetch(Threads.@spawn score(source))  # compiling later would hide a race
        foreach(_ -> fill!(ballast, 0x00), 1:200)
        copyto!(table, source)
        loglik, resp, stream = fetch(Threads.@spawn score(table))
        @test stream != CUDA.stream()
        @test agree(loglik, expected.loglik) && agree(Array(resp), expected.resp)

        data = GMMEM.Data(source)
        results = fetch.([Threads.@spawn score(data) for _ in 1:4])
        @test all(result -> agree(Array(result[2]), expected.resp), results)
    end

    @testset "errors" begin
        resp = CuArray(fill(0.5, 60, 3))
        infinite = CuArray(setindex!(copy(y), Inf, 7, 3))
        @test_throws r"row 7\b.*column 3" GMMEM.estep!(resp, model, infinite)
        @test_throws DimensionMismatch GMMEM.estep!(resp, model, CuArray(y[1:9, :]))
        @test all(==(0.5), Array(resp))
    end

    @testset "the memory in CUDA.jl's pool can be reclaimed" begin
        CUDA.unsafe_free!(CuArray{UInt8}(undef, 2^30))
        GMMEM.reclaim()
        @test coalesce(CUDA.cached_memory(), 0) < 2^30  # `missing` without a pool
    end

    @testset "the penguins" begin
        result = @test_logs GMMEM.fit(CuArray(penguins()), 3)
        @test result.converged && result.device == :cuda
        @test result.loglik > PENGUIN_OPTIMUM - 0.01
        @test agree(result.loglik, GMMEM.loglikelihood(result.model, penguins(); device = :cpu))
        @test GMMEM.fit(CuArray(with_missing(penguins())), 3).model == result.model
        println(result)
    end
end
