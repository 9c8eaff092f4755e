const ENDLESS = (tolerance = 0, max_iterations = 10^9, starts = 1, accelerate = false)

"What `f` writes to stderr."
written(f) = mktemp() do path, io
    redirect_stderr(f, io)
    flush(io)
    read(path, String)
end

@testset "plain EM is the two steps in turn" begin
    data, model, resp = GMMEM.Data(table()), truth(), zeros(300, 2)
    trace = map(1:5) do _
        loglik = GMMEM.estep!(resp, model, data)
        GMMEM.mstep!(model, resp, data)
        loglik
    end
    result = @test_logs (:warn,) GMMEM.fit(data, 2; ENDLESS..., max_iterations = 5, start = truth())
    @test agree(result.model, model)
    @test result.trace ≈ [trace; result.loglik]
    @test (result.converged, result.stop, result.iterations) == (false, :iteration_limit, 5)
    @test only(result.flags).kind === :not_converged
end

@testset "options reach the library" begin
    y, means = table(), truth().means
    unmoved(; options...) = @test_logs (:warn,) GMMEM.fit(y, 2; max_iterations = 0, options...)
    @test unmoved(; start = (; means)).model.means ≈ means
    @test unmoved(; seed = 1).model == unmoved(; seed = 1, threads = 1).model
    @test unmoved(; seed = 1).model != unmoved(; seed = -1).model
    @test GMMEM.fit(y, 2; starts = 3).starts == 3
    @test GMMEM.fit([1.0, 3.0], 1; ridge = 2).model.covariances[1][1] ≈ 3
    @test GMMEM.fit(replace(y, NaN => 0), 2; missingvalue = 0).model == GMMEM.fit(y, 2).model
end

@testset "flags are warnings that count from 1" begin
    y = [table()[:, 1] fill(5.0, 300)]
    result = @test_logs (:warn, r"column 2") match_mode = :any GMMEM.fit(y, 1)
    @test any(flag -> flag.kind === :constant_column && flag.columns == [2], result.flags)
    @test occursin("flag: ", repr("text/plain", result))
    @test_logs (:warn, r"component 2") GMMEM.mstep!(truth(), ones(Int, 300), table())
end

@testset "a callback cancels, and the best model is kept" begin
    y, seen = table(), Float64[]
    progress(passes, loglik) = length(push!(seen, loglik)) == 4
    result = @test_logs (:warn,) GMMEM.fit(y, 2; ENDLESS..., progress)
    @test length(seen) == 4
    @test (result.converged, result.stop) == (false, :cancelled)
    @test result.loglik ≈ seen[end] ≈ GMMEM.loglik(result.model, y)
    @test GMMEM.fit(y, 2; progress = (_, _) -> GC.gc(false)).converged
end

@testset "a callback's exception reaches the caller" begin
    @test_throws DomainError GMMEM.fit(table(), 2; ENDLESS..., progress = (_, _) -> sqrt(-1))
    @test GMMEM.fit(table(), 2).converged
end

@testset "progress shows once a fit is long, then clears" begin
    function slow(passes, _)
        passes == 2 && sleep(GMMEM.QUIET_SECONDS + 0.1)
        return false
    end
    options = (start = truth(), accelerate = false, progress = slow)
    text = written(() -> GMMEM.fit(table(), 2; options..., showprogress = true))
    @test occursin("GMMEM: pass 3, log-likelihood -", text)
    @test endswith(text, GMMEM.ERASE_LINE)
    @test written(() -> GMMEM.fit(table(), 2; options...)) == ""
end

@testset "Ctrl-C stops a fit, and the next one works" begin
    script = """
        using GMMEM
        Base.exit_on_sigint(false)
        y = randn(5000, 3)
        progress(passes, _) = passes == 3 && println("running")
        try
            GMMEM.fit(y, 2; $ENDLESS..., progress)
        catch failure
            println(typeof(failure), " ", GMMEM.fit(y, 1).converged)
        end"""
    child = open(`$(Base.julia_cmd()) --project=$(Base.active_project()) -e $script`)
    watchdog = Timer(_ -> kill(child, Base.SIGKILL), 120)
    @test readline(child) == "running"
    sleep(0.2)  # for the child to leave its println
    kill(child, Base.SIGINT)
    @test readline(child) == "InterruptException true"
    @test success(child)
    close(watchdog)
end

@testset "tasks share a Data" begin
    data = GMMEM.Data(table())
    tasks = [Threads.@spawn GMMEM.fit(data, 2; progress = (_, _) -> yield()) for _ in 1:4]
    @test all(fetch(task).model == GMMEM.fit(data, 2).model for task in tasks)
end
