"Lets GMMEM read any table, and return imputed ones of the same kind."
module GMMEMTablesExt

using GMMEM: GMMEM
using Tables: Tables

GMMEM.isrowtable(y::AbstractVector) = Tables.istable(y)

function GMMEM.tablecolumns(y)
    columns = Tables.columns(y)
    names = collect(Symbol, Tables.columnnames(columns))
    vectors = Any[asvector(Tables.getcolumn(columns, name)) for name in names]
    return (String[String(name) for name in names], vectors)
end

# Tables.jl promises only that a column can be indexed and has a length.
asvector(column) = column isa AbstractVector ? column : [column[i] for i in 1:length(column)]

GMMEM.materialize(like, columns::NamedTuple) = Tables.materializer(like)(columns)

end
