model, y = problem(300)
endless = (; start = model, tolerance = 0, maxiterations = typemax(Int), accelerate = false)

@testset "the penguins, by default" begin
    result = @test_logs GMMEM.fit(with_missing(penguins()), 3)
    @test result.converged && result.stop == :converged && isempty(result.flags)
    @test result.loglik > PENGUIN_OPTIMUM - 0.01
    @test agree(result.loglik, GMMEM.loglikelihood(result.model, penguins()))
    @test result.device == :cpu && result.starts > 1
    @test occursin(r"log-likelihood -5416\.\d+, converged after \d+ passes on the CPU\nGMMEM.Model",
                   repr("text/plain", result))
    @test GMMEM.fit(GMMEM.Data(penguins(); threads = 1), 3).model == result.model
end

@testset "plain steps from a start" begin
    once = oracle(model, y)
    result = @test_logs (:warn,) GMMEM.fit(y, 3; endless..., maxiterations = 2)
    @test agree(result.model, oracle(once.next, y).next)
    @test agree(result.trace, [once.loglik, oracle(once.next, y).loglik, result.loglik])
    @test (result.converged, result.stop, result.iterations) == (false, :iteration_limit, 2)
    @test only(result.flags).kind == :not_converged
    ridged = @test_logs (:warn,) GMMEM.fit(y, 3; endless..., maxiterations = 1, ridge = 0.5)
    @test agree(ridged.model.covariances[1], once.next.covariances[1] + 0.5I)
end

@testset "starts and seeds" begin
    start(; options...) = @test_logs (:warn,) GMMEM.fit(y, 3; maxiterations = 0, options...).model
    @test start(start = (; model.means)).means == model.means
    @test start(start = (; model.means, model.covariances)).covariances == model.covariances
    @test start(starts = 1, seed = 1) == start(starts = 1, seed = 1) != start(starts = 1, seed = 2)
    @test GMMEM.fit(y, 3; starts = 2).starts == 2
end

@testset "flags are warnings that count from 1" begin
    result = @test_logs (:warn, r"olumn 5") GMMEM.fit([y ones(300)], 1)
    @test only(result.flags).kind == :constant_column && only(result.flags).columns == [5]
    @test_logs (:warn, r"omponent 3") GMMEM.mstep!(copy(model), repeat(1:2, 150), y)
end

@testset "a callback can cancel, or throw" begin
    seen = Int[]
    callback(passes, loglik) = last(push!(seen, passes)) >= 5
    result = @test_logs (:warn,) GMMEM.fit(y, 3; endless..., callback)
    @test result.stop == :cancelled && issorted(seen) && last(seen) == 5
    @test result.loglik > GMMEM.loglikelihood(model, y)
    @test_throws DomainError GMMEM.fit(y, 3; endless..., callback = (_, _) -> sqrt(-1))
end

@testset "Ctrl-C" begin
    Base.exit_on_sigint(false)
    press(passes, _) = passes == 3 && ccall(:kill, Cint, (Cint, Cint), getpid(), Base.SIGINT)
    @test_throws InterruptException GMMEM.fit(y, 3; endless..., callback = press)
    Base.exit_on_sigint(!isinteractive())
    @test GMMEM.fit(y, 1).converged
end

@testset "a long fit shows progress, and then erases it" begin
    slow(passes, _) = (passes == 1 && sleep(GMMEM.QUIET_SECONDS); passes == 2)
    shown = mktemp() do path, io
        redirect_stderr(io) do
            @test_logs (:warn,) GMMEM.fit(y, 3; endless..., progress = true, callback = slow)
        end
        close(io)
        read(path, String)
    end
    @test occursin(r"\rFitting: pass 2, log-likelihood -\d+\.\d+\e\[K\r\e\[K$", shown)
end
