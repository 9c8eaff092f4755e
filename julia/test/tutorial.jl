# Runs the Julia blocks of docs/tutorial.md, in order and in one module.

const TUTORIAL = joinpath(@__DIR__, "..", "..", "docs", "tutorial.md")

"Stands in for Plots.jl, which only draws what the recipes return."
const PLOTS = """
    using RecipesBase
    plot(arguments...; keywords...) =
        RecipesBase.apply_recipe(Dict{Symbol,Any}(keywords), arguments...)"""

function run_tutorial()
    page = Module(:Tutorial)
    for block in eachmatch(r"^```julia\n(.*?)^```"ms, read(TUTORIAL, String))
        code = replace(block[1], "using Plots" => PLOTS)
        packages = [used[1] for used in eachmatch(r"^using (\w+)"m, code)]
        if all(installed, packages)
            include_string(page, code, TUTORIAL)
        else
            @test_skip "a block of the tutorial needs $packages"
        end
    end
    return page
end

if isfile(TUTORIAL)
    page = mktempdir() do folder
        # The page reads its data from the source folder, and writes a file where it runs.
        symlink(abspath(dirname(PENGUINS), ".."), joinpath(folder, "examples"))
        cd(run_tutorial, folder)
    end
    text = read(TUTORIAL, String)
    @test occursin(repr("text/plain", page.patterns), text)
    @test occursin(repr(page.selection), text)
    @test occursin(string(round(page.result.bic; digits = 1)), text)
    @test sum(maximum(page.counts; dims = 2)) == 342
    @test page.completed.delta_15_n[1] ≈ 8.94 atol = 0.01
    @test sqrt(page.variances.delta_15_n[1]) ≈ 0.42 atol = 0.01
    @test allunique(page.estimates) && all(8.7 .< page.estimates .< 8.8)
    # The 123 Gentoos are well apart, so this is nearly the interval for their plain mean.
    @test all(isapprox.(page.interval, 5076 .+ (-1.96, 1.96) .* 502 ./ sqrt(123); atol = 20))
    @test page.guess.bill_length_mm[1] ≈ 48.3 atol = 0.1
else
    @test_skip "the tutorial is in gpuem's source tree"
end
