model, y = problem()

"Checks that `f` throws the type of exception, with the text in its message."
function refuses(f, type, text)
    error = @test_throws type f()
    @test occursin(text, sprint(showerror, error.value))
end

@testset "data" begin
    infinite = setindex!(copy(y), Inf, 7, 3)
    refuses(() -> GMMEM.Data(infinite), ArgumentError, r"row 7\b.*column 3")
    refuses(() -> GMMEM.fit([y fill(missing, 60)], 2), ArgumentError, "olumn 5")
    refuses(() -> GMMEM.Data(zeros(0, 2)), ArgumentError, "no rows")
    refuses(() -> GMMEM.Data([1 2; "NA" 4]), ArgumentError, "(2, 1) is \"NA\"")
    refuses(() -> GMMEM.Data([1im 2]), ArgumentError, "must be real")
    refuses(() -> GMMEM.Data(y; weights = ones(3)), DimensionMismatch, "weights")
    refuses(() -> GMMEM.Data(y; weights = [1; missing; ones(58)]), ArgumentError, "row 2")
    refuses(() -> GMMEM.Data(y; device = :gpu), ArgumentError, ":cuda")
    refuses(() -> GMMEM.Data(y; precision = Int), ArgumentError, "Float32")
    if GMMEM.gpucount() == 0
        refuses(() -> GMMEM.Data(y; device = :cuda), GMMEM.LibraryError, "GPU")
    end
    data = GMMEM.Data(y)
    refuses(() -> GMMEM.fit(data, 2; missingvalue = 0), ArgumentError, "missingvalue")
    twin = deepcopy(data)
    close(data)
    close(data)
    refuses(() -> GMMEM.predict(model, twin), ArgumentError, "closed")
end

@testset "models" begin
    unit = [1 0; 0 1]
    refuses(() -> GMMEM.Model([0.5, 0.6], unit, [unit, unit]), ArgumentError, "sum to 1.1")
    refuses(() -> GMMEM.Model([1, 0], unit, [unit, [1 2; 2 1]]), ArgumentError, "component 2")
    refuses(() -> GMMEM.Model([1, 0], unit, [unit, ones(3, 3)]), DimensionMismatch, "component 2")
    refuses(() -> GMMEM.Model([1, 0], unit, [unit]), DimensionMismatch, "covariances")
    refuses(() -> GMMEM.fit(y, 0), ArgumentError, "at least 1")
    refuses(() -> GMMEM.fit(y, 2; start = model), DimensionMismatch, "weights")
    refuses(() -> GMMEM.fit(y, 3; start = (; mean = model.means)), ArgumentError, ":mean")
    refuses(() -> GMMEM.fit(y, 3; maxiterations = -1), ArgumentError, "iteration limit")
    refuses(() -> GMMEM.sample(model, 0), ArgumentError, "at least 1")
end

@testset "a refused step leaves its outputs as they were" begin
    resp, before = fill(0.5, 60, 3), copy(model)
    refuses(() -> GMMEM.estep!(resp, model, y[:, 1:3]), DimensionMismatch, "3 columns")
    refuses(() -> GMMEM.estep!(resp, model, y[1:9, :]), DimensionMismatch, "9 x 3")
    refuses(() -> GMMEM.estep!(zeros(Int, 60, 3), model, y), ArgumentError, "floating-point")
    refuses(() -> GMMEM.mstep!(model, zeros(Int, 60), y), ArgumentError, "from 1 to 3")
    outer = fill(zeros(60, 4, 4), 3)
    refuses(() -> GMMEM.outerproducts!(outer, model, resp, y), ArgumentError, "same array")
    refuses(() -> GMMEM.outerproducts!(outer[1:1], model, resp, y), DimensionMismatch, "1 arrays")
    @test all(==(0.5), resp) && model == before && iszero(outer[1])
end

@testset "a missing library can be mended in the same session" begin
    loaded, GMMEM.LIBRARY[] = GMMEM.LIBRARY[], C_NULL
    withenv("GPUEM_LIBRARY" => "/no/such/libgpuem.so") do
        refuses(GMMEM.gpucount, GMMEM.LibraryError, r"/no/such/libgpuem.so.*cmake.*GPUEM_LIBRARY"s)
    end
    @test GMMEM.gpucount() >= 0 && GMMEM.LIBRARY[] == loaded
end
