#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "translate/program.h"

List *damson_program_to_list(const DamsonProgram *program)
{
    Const *wire =
        makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(program->wire), false, false);
    return list_concat(list_make4(wire, program->tables, program->host_calls, program->local_types),
                       list_make5(program->params, program->functions, program->table_labels,
                                  program->locks, program->feeds));
}

DamsonProgram *damson_program_from_list(const List *list)
{
    DamsonProgram *program = palloc(sizeof *program);
    *program = (DamsonProgram){
        .wire = DatumGetByteaP(linitial_node(Const, list)->constvalue),
        .tables = list_nth(list, 1),
        .host_calls = list_nth(list, 2),
        .local_types = list_nth(list, 3),
        .params = list_nth(list, 4),
        .functions = list_nth(list, 5),
        .table_labels = list_nth(list, 6),
        .locks = list_nth(list, 7),
        .feeds = list_nth(list, 8),
    };
    return program;
}

DamsonKeyer *damson_keyer_of(const Node *code)
{
    Node *subject = linitial((const List *) code);
    bool needs_order = DatumGetBool(lsecond_node(Const, (const List *) code)->constvalue);
    int32 typmod = IsA(subject, RowExpr)
                       ? BlessTupleDesc(ExecTypeFromExprList(((RowExpr *) subject)->args))->tdtypmod
                       : -1;
    return damson_keyer(exprType(subject), typmod, exprCollation(subject), needs_order);
}
