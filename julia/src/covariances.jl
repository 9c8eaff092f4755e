# Between a vector of K covariance matrices and the library's array for each covariance type.

const COVARIANCES = (:full, :tied, :diagonal, :spherical)
const Covariances = Union{Vector{Matrix{Float64}},Vector{Diagonal{Float64,Vector{Float64}}}}

covariancecode(type) = choice(:covariance, type, COVARIANCES)

"An A × B × K array, seen as the library's K × A × B."
bycomponent(A::Array{Float64,3}) = PermutedDimsArray{Float64,3,(3, 1, 2),(2, 3, 1),typeof(A)}(A)

"Room for the covariances of this type, with the component last. Lend it with `lend_packed`."
function packed(type::Symbol, K::Int, D::Int)
    type === :spherical && return Array{Float64}(undef, K)
    type === :diagonal && return Array{Float64}(undef, D, K)
    return Array{Float64}(undef, D, D, type === :tied ? 1 : K)
end

lend_packed(A::Vector{Float64}) = Loan(A)
lend_packed(A::Matrix{Float64}) = Loan(transpose(A))
lend_packed(A::Array{Float64,3}) = Loan(bycomponent(A))

"New matrices. A tied covariance is one matrix, K times."
function unpack(A::Array{Float64}, type::Symbol, K::Int, D::Int)::Covariances
    type === :spherical && return [Diagonal(fill(A[k], D)) for k in 1:K]
    type === :diagonal && return [Diagonal(A[:, k]) for k in 1:K]
    return type === :tied ? fill(A[:, :, 1], K) : [A[:, :, k] for k in 1:K]
end

on_host(A::AbstractArray) = convert(Array, A)
on_host(A::Diagonal) = Diagonal(on_host(A.diag))

"The inverse of `unpack`. Matrices that are not of the type are refused."
function pack(covariances::AbstractVector, type::Symbol, K::Int, D::Int)
    covariancecode(type)
    if length(covariances) != K
        text = "$K components need $K covariances, not $(length(covariances))"
        throw(Error(:shape_mismatch, text))
    end
    A = packed(type, K, D)
    for (k, covariance) in enumerate(covariances)
        if size(covariance) != (D, D)
            shape = join(size(covariance), " x ")
            text = "the covariance of component $k has shape $shape, but must have shape $D x $D"
            throw(Error(:shape_mismatch, text))
        end
        k > 1 && type === :tied && covariance === first(covariances) && continue
        if !pack!(A, on_host(covariance), k)
            fault = type === :tied ? "differs from the first" : "is not $type"
            text = "the covariance type is :$type, but the covariance of component $k $fault"
            throw(Error(:invalid_argument, text))
        end
    end
    return A
end

"Stores the covariance of component `k`. Returns whether `A` then holds all of it."
function pack!(A::Array{Float64,3}, covariance::AbstractMatrix, k::Int)
    k > size(A, 3) && return view(A, :, :, 1) == covariance
    copyto!(A, (k - 1) * length(covariance) + 1, covariance)
    return true
end

function pack!(A::Matrix{Float64}, covariance::AbstractMatrix, k::Int)
    A[:, k] = diag(covariance)
    return isdiag(covariance)
end

function pack!(A::Vector{Float64}, covariance::AbstractMatrix, k::Int)
    isempty(covariance) || (A[k] = first(covariance))
    return isdiag(covariance) && allequal(diag(covariance))
end
