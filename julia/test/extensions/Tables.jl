using Tables: Tables

let model = named(truth()), columns = namedtable()
    expected = GMMEM.impute(model, columns)
    @testset "a $(nameof(typeof(y)))" for y in Any[
        Tables.rowtable(columns), Tables.dictcolumntable(columns), Tables.rows(columns),
        (row for row in Tables.rowtable(columns)),
    ]
        @test GMMEM.loglik(model, y) == GMMEM.loglik(model, table())
        @test Tables.getcolumn(Tables.columns(GMMEM.impute(model, y)), :b) == expected.b
        @test_throws "column \"id\" is not numeric" GMMEM.fit(y, 2)
    end

    @test GMMEM.impute(model, Tables.rowtable(columns)) == Tables.rowtable(expected)
    @test GMMEM.fit(Tables.table(table(); header = [:u, :v, :w]), 2).model.names == ["u", "v", "w"]
    @test GMMEM.Data(Any[1, 2.5, missing]).gaps == 1
    @test Tables.columntable(GMMEM.select(table(), 1:3).table).components == 1:3
end
