include("support.jl")

@testset "GMMEM" begin
    @testset "operations in $T" for T in (Float64, Float32)
        test_operations(Array, T)
    end
    @testset "layouts" test_layouts(Array)
    @testset "penguins" test_penguins(Array, :cpu)
    @testset "data and models" include("objects.jl")
    @testset "fit" include("fit.jl")
    @testset "refusals" include("refusals.jl")
    include("cuda.jl")
end
