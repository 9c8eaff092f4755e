# Two loops of a hand-written mixture fit, beside the calls that replace them, checked and timed.
# Usage: julia --project=julia examples/julia/loops.jl
using GMMEM, LinearAlgebra, Random

const HAS_CUDA = Base.find_package("CUDA") !== nothing
HAS_CUDA && @eval using CUDA

function plain_densities!(density, model, y)
    for k in axes(density, 2), i in axes(y, 1)
        o = findall(!iszero, y[i, :])
        z, covariance = y[i, o] - model.means[k, o], model.covariances[k][o, o]
        density[i, k] = exp(-z' * inv(covariance) * z / 2) / sqrt((2π)^length(o) * det(covariance))
    end
    return density
end

function plain_outerproducts!(outer, model, resp, y)
    for k in eachindex(outer), i in axes(y, 1)
        o = findall(!iszero, y[i, :])
        z = y[i, o] - model.means[k, o]
        outer[k][i, o, o] = resp[i, k] * z * z'
    end
    return outer
end

milliseconds(f, repeats = 20) = 1000 * minimum(@elapsed(f()) for _ in 1:repeats)
report(name, times) = println(rpad(name, 18), lpad.(round.(times; digits = 3), 18)...)

"Replaces both loops, with arrays made by `place`, and checks the results against theirs."
function replace_loops(name, place, model, y, resp, expected_density, expected_outer)
    data, resp = GMMEM.Data(place(y); missingvalue = 0), place(resp)
    density, outer = place(zero(expected_density)), place.(zero.(expected_outer))
    report("$name on :$(data.device)",
           (milliseconds(() -> GMMEM.densities!(density, model, data)),
            milliseconds(() -> GMMEM.outerproducts!(outer, model, resp, data))))
    all(isapprox.(Array(density), expected_density; rtol = 1e-10)) || error("the densities differ")
    isapprox(Array.(outer), expected_outer; rtol = 1e-12) || error("the outer products differ")
end

# 20,000 people by 5 measurements, a tenth of them missing and coded as 0.
const N, D, K = 20_000, 5, 2
means = [10 20 30 40 50; 12 21 28 43 49]
model = GMMEM.Model([0.4, 0.6], means, [fill(0.5k, D, D) + I for k in 1:K])
y, _ = GMMEM.simulate(model, N; seed = 1)
y[rand(Xoshiro(1), N, D).<0.1] .= 0
resp = zeros(N, K)
GMMEM.estep!(resp, model, y; missingvalue = 0)

density, outer = zeros(N, K), [zeros(N, D, D) for _ in 1:K]
println(rpad("milliseconds", 18), lpad("densities", 18), lpad("outer products", 18))
report("plain loops", (milliseconds(() -> plain_densities!(density, model, y), 3),
                       milliseconds(() -> plain_outerproducts!(outer, model, resp, y), 3)))
replace_loops("Array", identity, model, y, resp, density, outer)
if HAS_CUDA && CUDA.functional() && GMMEM.gpucount() > 0
    replace_loops("CuArray", CuArray, model, y, resp, density, outer)
end
