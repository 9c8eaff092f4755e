# Clusters the Palmer penguins, gaps and all: from a CuArray if CUDA.jl is installed and has a GPU.
# Usage: julia --project=julia examples/julia/penguins.jl
using GMMEM

const HAS_CUDA = Base.find_package("CUDA") !== nothing
HAS_CUDA && @eval using CUDA

lines = readlines(joinpath(@__DIR__, "..", "data", "penguins.csv"))
cells = stack(split.(lines[2:end], ','); dims = 1)
species, table = cells[:, 1], something.(tryparse.(Float64, cells[:, 2:end]), missing)
y = HAS_CUDA && CUDA.functional() && GMMEM.gpucount() > 0 ? CuArray(table) : table

result = GMMEM.fit(y, 3)
display(result)

labels = Array(GMMEM.labels(result.model, y))
completed = Array(GMMEM.impute(result.model, y))
println("\npenguins in clusters 1, 2 and 3:")
for name in unique(species)
    println("  ", rpad(name, 10), (lpad(count(==(k), labels[species .== name]), 5) for k in 1:3)...)
end
println("penguin 1 as measured: ", join(table[1, :], ", "))
println("with its gaps filled:  ", join(round.(completed[1, :]; digits = 2), ", "))

result.converged && abs(result.loglik + 5416.491) < 0.011 || error("the fit missed the optimum")
all(isfinite, completed) || error("a gap was left unfilled")
