# Test data, and EM written plainly to compare with.
using GMMEM, LinearAlgebra, Random, Test

"A model of three overlapping components, and `n` rows from it: a fifth NaN, row 2 wholly so."
function problem(n = 60; seed = 1)
    rng = Xoshiro(seed)
    roots = [randn(rng, 4, 4) for _ in 1:3]
    model = GMMEM.Model([0.2, 0.3, 0.5], 3randn(rng, 3, 4), [r * r' / 4 + I for r in roots])
    y, _ = GMMEM.sample(model, n; seed)
    y[rand(rng, n, 4).<0.2] .= NaN
    y[2, :] .= NaN
    return model, y
end

function penguins()
    path = joinpath(pkgdir(GMMEM), "..", "examples", "penguins.csv")
    lines = filter(!startswith('#'), readlines(path))
    return stack(line -> parse.(Float64, split(line, ',')), lines[2:end]; dims = 1)
end
const PENGUIN_OPTIMUM = -5416.490982

"A row's log-density under a normal, the row completed, and the covariance of the completion."
function condition(row, mean, covariance)
    o = findall(!isnan, row)
    z, block = row[o] - mean[o], covariance[o, o]
    isempty(o) && return (0.0, mean, covariance)
    slopes = covariance[:, o] / block
    return (-(z' * (block \ z) + logdet(2π * block)) / 2, mean + slopes * z,
            covariance - slopes * covariance[o, :])
end

"Every per-row result of the model, and its parameters after one step of EM."
function oracle(model, y, given_resp = nothing)
    n, K = size(y, 1), length(model.weights)
    parts = [condition(y[i, :], model.means[k, :], model.covariances[k]) for i in 1:n, k in 1:K]
    logdensity, filled = first.(parts), getindex.(parts, 2)
    joint = exp.(logdensity) .* model.weights'
    resp = something(given_resp, joint ./ sum(joint; dims = 2))
    used = resp .* [!all(isnan, row) for row in eachrow(y)]
    average(f, k) = sum(used[i, k] * f(i) for i in 1:n) / sum(used[:, k])
    means = [average(i -> filled[i, k], k) for k in 1:K]
    covariances = map(1:K) do k
        average(i -> (filled[i, k] - means[k]) * (filled[i, k] - means[k])' + parts[i, k][3], k)
    end
    outer = map(1:K) do k
        z = replace(y .- model.means[k, :]', NaN => 0.0)
        [resp[i, k] * z[i, a] * z[i, b] for i in 1:n, a in axes(y, 2), b in axes(y, 2)]
    end
    logliks = log.(vec(sum(joint; dims = 2)))
    return (; logdensity, resp, outer, logliks, loglik = sum(logliks),
            labels = [argmax(row) for row in eachrow(resp)],
            completed = stack(i -> sum(resp[i, :] .* filled[i, :]), 1:n; dims = 1),
            next = GMMEM.Model(vec(sum(used; dims = 1)) / sum(used), stack(means; dims = 1),
                               covariances))
end

agree(a, b; rtol = 1e-10) = isapprox(a, b; rtol)
agree(a::GMMEM.Model, b::GMMEM.Model; rtol = 1e-10) =
    all(name -> agree(getfield(a, name), getfield(b, name); rtol), fieldnames(GMMEM.Model))

"Checks every step on `data`, which holds `y`, with the arrays that `place` makes from host arrays."
function test_steps(model, y, data, place = identity; rtol = 1e-10, options...)
    expected = oracle(model, y)
    matches(array, name) = agree(Array(array), getfield(expected, name); rtol)
    blank(array) = place(fill(NaN, size(array)))
    resp = blank(expected.resp)
    @test agree(GMMEM.estep!(resp, model, data; options...), expected.loglik; rtol)
    @test matches(resp, :resp)
    @test matches(GMMEM.logdensities!(blank(resp), model, data; options...), :logdensity)
    @test agree(Array(GMMEM.densities!(blank(resp), model, data; options...)),
                exp.(expected.logdensity); rtol)
    outer = GMMEM.outerproducts!(map(blank, expected.outer), model, resp, data; options...)
    @test agree(map(Array, outer), expected.outer; rtol)
    @test agree(GMMEM.mstep!(copy(model), resp, data; options...), expected.next; rtol)
    @test agree(GMMEM.mstep!(copy(model), place(expected.labels), data; options...),
                oracle(model, y, expected.labels .== (1:3)').next; rtol)
    @test agree(GMMEM.loglikelihood(model, data; options...), expected.loglik; rtol)
    @test matches(GMMEM.loglikelihoods(model, data; options...), :logliks)
    @test Array(GMMEM.predict(model, data; options...)) == expected.labels
    @test matches(GMMEM.impute(model, data; options...), :completed)
end

"Pairs of a host array, and a function that gives `y` as a view or wrapper of it."
function disguises(y)
    n, d = size(y)
    function framed(rows, columns)
        frame = fill!(similar(y, 2n + 3, 2d + 1), 7)
        frame[rows, columns] = y
        return frame => array -> view(array, rows, columns)
    end
    flipped, cube = permutedims(y), permutedims(cat(reverse(y; dims = 1), y; dims = 3), (2, 3, 1))
    return Pair[y => identity, flipped => transpose, flipped => adjoint,
                flipped => array -> PermutedDimsArray(array, (2, 1)),
                [y[:, end] y] => array -> view(array, :, 2:d+1),
                [y[1:3]; vec(y)] => array -> reshape(view(array, 4:n*d+3), n, d),
                framed(3:n+2, 2:d+1), framed(2n:-2:2, 2:2:2d),
                cube => array -> transpose(view(array, :, 2, :)),
                [flipped[:, end] flipped] => array -> view(array', 2:n+1, :)]
end

with_missing(y) = Union{Missing,eltype(y)}[isnan(value) ? missing : value for value in y]
