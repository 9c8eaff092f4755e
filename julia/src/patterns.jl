"""
    GMMEM.Patterns(data)

Which columns the rows have. `observed` has a row for each pattern, commonest first, which is false
at its gaps. `counts` says how many rows have each, and `names` are the columns'.

# Example
```julia
GMMEM.Patterns([1 missing; 2 missing; 3 4]).counts  # [2, 1]
```
"""
struct Patterns
    observed::BitMatrix
    counts::Vector{Int}
    names::Names
end

function Patterns(y; threads::Integer = 0, options...)
    with_data(y, (; components = 1, passes = 1, threads); options...) do data
        # Only the library knows what counts as a gap. Under any model, just gaps have variance.
        D = data.columns
        unit = Model([1.0], zeros(1, D), [Diagonal(ones(D))]; covariance = :spherical)
        _, variances = host_moments(unit, data; threads)
        tally = Dict{BitVector,Int}()
        for row in eachrow(variances)
            pattern = iszero.(row)
            tally[pattern] = get(tally, pattern, 0) + 1
        end
        patterns = sort!(collect(keys(tally)); by = key -> (tally[key], key), rev = true)
        Patterns(stack(patterns; dims = 1), [tally[pattern] for pattern in patterns], data.names)
    end
end

"`imputemoments`, as matrices on the host whatever the data is."
host_moments(model::Model, data::Data; options...) =
    imputemoments!(zeros(size(data)), zeros(size(data)), model, data; options...)
