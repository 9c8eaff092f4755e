# Clusters the Palmer penguins, gaps and all: from a CuArray if CUDA.jl is installed and has a GPU.
# Usage: julia --project=julia examples/julia/penguins.jl
using GMMEM

const HAS_CUDA = Base.find_package("CUDA") !== nothing
HAS_CUDA && using CUDA

lines = filter(!startswith('#'), readlines(joinpath(@__DIR__, "..", "penguins.csv")))
table = stack(line -> parse.(Float64, split(line, ',')), lines[2:end]; dims = 1)
y = HAS_CUDA && CUDA.functional() && GMMEM.gpucount() > 0 ? CuArray(table) : table

result = GMMEM.fit(y, 3)
display(result)

labels = Array(GMMEM.predict(result.model, y))
completed = Array(GMMEM.impute(result.model, y))
println("\npenguins in each cluster: ", [count(==(k), labels) for k in 1:3])
println("penguin 1 as measured:    ", table[1, :])
println("with its gaps filled:     ", round.(completed[1, :]; digits = 2))

result.converged && result.loglik > -5416.491 - 0.01 || error("the fit missed the optimum")
all(isfinite, completed) || error("a gap was left unfilled")
