"Plots of clusters with their ellipses, of a criterion by K, and of the missing patterns."
module GMMEMRecipesBaseExt

using GMMEM: GMMEM, FitResult, Model, Patterns, Selection
using LinearAlgebra: Symmetric, cholesky
using RecipesBase: RecipesBase, @recipe, @series

axislabel(names::Vector{String}, j::Int) = isempty(names) ? "column $j" : names[j]

"The numbers of the columns along x and y."
function plane(model::Model, columns)
    pair = GMMEM.positions(columns, model.names, size(model.means, 2), "model")
    length(pair) == 2 && allunique(pair) && return pair
    throw(GMMEM.Error(:invalid_argument, "`columns` must be two different columns"))
end

"The x and y of the ellipse that holds this share of component `k`."
function ellipse(model::Model, k::Int, pair::Vector{Int}, coverage::Real)
    0 < coverage < 1 || throw(GMMEM.Error(:invalid_argument, "coverage must be between 0 and 1"))
    angles = range(0, 2π; length = 101)
    circle = sqrt(-2 * log1p(-coverage)) * [cos.(angles)'; sin.(angles)']
    factor = cholesky(Symmetric(model.covariances[k][pair, pair])).L
    points = model.means[k, pair] .+ factor * circle
    return points[1, :], points[2, :]
end

@recipe function clusters(model::Model, y = nothing; columns = (1, 2), coverage = 0.95)
    pair = plane(model, columns)
    xguide --> axislabel(model.names, pair[1])
    yguide --> axislabel(model.names, pair[2])
    for (k, imputed, points) in (y === nothing ? () : groups(model, y, pair))
        @series begin
            seriestype := :scatter
            seriescolor --> k
            markershape --> (imputed ? :xcross : :circle)
            label --> (imputed ? "$k, imputed" : "$k")
            points[:, 1], points[:, 2]
        end
    end
    for k in eachindex(model.weights)
        @series begin
            seriestype := :path
            seriescolor --> k
            label --> (y === nothing ? "$k" : "")
            ellipse(model, k, pair, coverage)
        end
    end
end

"The points of each cluster, with those that have a gap in the plane apart."
function groups(model::Model, y, pair::Vector{Int})
    GMMEM.with_scored_data(y, model, 0) do data
        labels = Array(GMMEM.labels(model, data))
        completed, variances = GMMEM.host_moments(model, data)
        gaps = vec(any(!iszero, variances[:, pair]; dims = 2))
        found = [
            (k, imputed, completed[(labels .== k) .& (gaps .== imputed), pair])
            for k in eachindex(model.weights) for imputed in (false, true)
        ]
        filter(group -> !isempty(last(group)), found)
    end
end

@recipe clusters(result::FitResult) = (result.model,)
@recipe clusters(result::FitResult, y) = (result.model, y)

@recipe function criteria(selection::Selection)
    (; table, criterion) = selection
    xguide --> "components"
    yguide --> uppercase(String(criterion))
    xticks --> sort(unique(row.components for row in table))
    for type in unique(row.covariance for row in table)
        rows = filter(row -> row.covariance === type && row.stop !== :not_fitted, table)
        sort!(rows; by = row -> row.components)
        @series begin
            seriestype := :path
            markershape --> :circle
            label --> String(type)
            [row.components for row in rows], [row[criterion] for row in rows]
        end
    end
    @series begin
        seriestype := :scatter
        markershape := :star5
        markersize := 9
        label := "chosen"
        [table[selection.chosen].components], [table[selection.chosen][criterion]]
    end
end

@recipe function gaps(patterns::Patterns; commonest = 20)
    P, D = min(commonest, length(patterns.counts)), size(patterns.observed, 2)
    seriestype := :heatmap
    seriescolor --> [:gainsboro, :firebrick]
    clims --> (0, 1)
    colorbar --> false
    title --> "gaps"
    xticks --> (1:D, [axislabel(patterns.names, j) for j in 1:D])
    xrotation --> 45
    yticks --> (1:P, string.(patterns.counts[1:P]))
    yguide --> "rows"
    yflip --> true
    1:D, 1:P, Float64.(.!patterns.observed[1:P, :])
end

end
