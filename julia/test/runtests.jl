include("support.jl")

const HAS_CUDA = Base.find_package("CUDA") !== nothing
HAS_CUDA && using CUDA

@testset verbose = true "GMMEM" begin
    @testset "steps" include("steps.jl")
    @testset "fit" include("fit.jl")
    @testset "errors" include("errors.jl")
    if HAS_CUDA && CUDA.functional() && GMMEM.gpucount() > 0
        include("cuda.jl")
    else
        @testset "CUDA: skipped without CUDA.jl and a GPU" @test_skip CUDA.functional()
    end
end
