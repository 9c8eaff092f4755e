counted(count::Integer, noun::String) = "$count $noun$(count == 1 ? "" : "s")"

Base.showerror(io::IO, failure::Error) = print(io, "GMMEM.Error: ", failure.message)

Base.show(io::IO, flag::Flag) = print(io, "GMMEM.Flag(", flag.kind, ": ", flag.message, ")")

function Base.show(io::IO, data::Data)
    location = data.handle[] == C_NULL ? "closed" : "on $(data.device)"
    print(io, "GMMEM.Data($(data.rows) × $(data.columns) $(data.precision), ")
    print(io, counted(data.gaps, "gap"), ", ", counted(data.usable_rows, "usable row"))
    print(io, ", $location)")
end

function Base.show(io::IO, model::Model)
    K, D = size(model.means)
    print(io, "GMMEM.Model(", counted(K, "component"), ", ", counted(D, "column"), ")")
end

function Base.show(io::IO, ::MIME"text/plain", model::Model)
    show(io, model)
    deviations = [sqrt(abs(S[j, j])) for S in model.covariances, j in axes(model.means, 2)]
    rows, columns = displaysize(io)
    # Three tables share the screen. print_matrix elides what does not fit, if `io` is limited.
    block = IOContext(io, :compact => true, :displaysize => (max(rows ÷ 3 + 2, 9), columns))
    for (title, table) in (
        "weights" => model.weights', "means" => model.means, "standard deviations" => deviations
    )
        println(io, "\n", title, ":")
        Base.print_matrix(block, table, "  ")
    end
end

function Base.show(io::IO, result::FitResult)
    outcome = result.converged ? "converged" :
              result.stop === :cancelled ? "cancelled" : "not converged"
    print(io, @sprintf("GMMEM.FitResult(log-likelihood %.3f, %s after ", result.loglik, outcome))
    print(io, counted(result.iterations, "iteration"), ", ", counted(result.starts, "start"))
    print(io, ", on $(result.device))")
end

function Base.show(io::IO, mime::MIME"text/plain", result::FitResult)
    println(io, result)
    foreach(flag -> println(io, "flag: ", flag.message), result.flags)
    show(io, mime, result.model)
end
