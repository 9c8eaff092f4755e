"""
Exact EM for Gaussian mixtures on data with missing values, on a GPU or the CPU, through libgpuem.

Observations are rows, and `missing` or `NaN` marks a gap. Nothing is exported: see [`fit`](@ref),
[`Data`](@ref), [`Model`](@ref), [`estep!`](@ref), [`mstep!`](@ref), [`densities!`](@ref),
[`outerproducts!`](@ref), [`labels`](@ref), [`impute`](@ref) and [`simulate`](@ref).
After `using CUDA`, any array may be a `CuArray`.

# Example
```julia
y = [randn(200, 2); randn(100, 2) .+ 6]
y[1:10, 2] .= NaN
result = GMMEM.fit(y, 2)
GMMEM.labels(result.model, y)
```
"""
module GMMEM

using LinearAlgebra: Adjoint, Transpose
using Printf: @sprintf

include("capi.jl")
include("call.jl")
include("arrays.jl")
include("data.jl")
include("model.jl")
include("steps.jl")
include("progress.jl")
include("fit.jl")
include("show.jl")

# The commonest calls. They are compiled but not run, because the library may not be built yet.
for Y in (Matrix{Float64}, Matrix{Union{Missing,Float64}}, Data{Host})
    precompile(fit, (Y, Int))
    precompile(labels, (Model, Y))
    precompile(estep!, (Matrix{Float64}, Model, Y))
    precompile(mstep!, (Model, Matrix{Float64}, Y))
end

end
