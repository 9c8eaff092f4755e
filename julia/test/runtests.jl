# The tests run once, so compiling them would take longer than interpreting them. GMMEM is compiled.
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

include("support.jl")

@testset "GMMEM" begin
    @testset "operations in $T" for T in (Float64, Float32)
        test_operations(Array, T)
    end
    @testset "layouts" test_layouts(Array)
    @testset "penguins" test_penguins(Array, :cpu)
    @testset "around the fit" test_inference(Array)
    @testset "data and models" include("objects.jl")
    @testset "covariance types and files" include("models.jl")
    @testset "tables" include("tables.jl")
    @testset "fit" include("fit.jl")
    @testset "refusals" include("refusals.jl")
    @testset "choosing and bootstrapping" include("inference.jl")
    include("cuda.jl")
end
