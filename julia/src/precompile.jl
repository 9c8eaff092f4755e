# The common calls. They are compiled but not run, because the library may not be built yet.

for Y in (Matrix{Float64}, Matrix{Float32}, Matrix{Union{Missing,Float64}}, Data)
    Y == Data || precompile(Data, (Y,))
    precompile(fit, (Y, Int))
    for score in (predict, impute, loglikelihood, loglikelihoods)
        precompile(score, (Model, Y))
    end
    for fill! in (estep!, densities!, logdensities!)
        precompile(fill!, (Matrix{Float64}, Model, Y))
    end
    precompile(mstep!, (Model, Matrix{Float64}, Y))
    precompile(outerproducts!, (Vector{Array{Float64,3}}, Model, Matrix{Float64}, Y))
end

let ZeroCoded = @NamedTuple{missingvalue::Int}
    precompile(Core.kwcall, (ZeroCoded, Type{Data}, Matrix{Float64}))
    precompile(Core.kwcall, (ZeroCoded, typeof(fit), Matrix{Float64}, Int))
end
precompile(Model, (Vector{Float64}, Matrix{Float64}, Vector{Matrix{Float64}}))
precompile(sample, (Model, Int))
precompile(after_pass, (Ptr{Cvoid}, Int64, Float64))
precompile(show, (IOContext{Base.TTY}, MIME"text/plain", FitResult))
