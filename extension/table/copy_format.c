#include "postgres.h"

#include "catalog/pg_type.h"
#include "pgtime.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "catalog/placement.h"
#include "catalog/volatility.h"
#include "table/copy_format.h"

#define TIME_DIGITS 6

static bool has_row_triggers(const TriggerDesc *triggers)
{
    return triggers && (triggers->trig_insert_before_row || triggers->trig_insert_after_row ||
                        triggers->trig_insert_instead_row || triggers->trig_insert_new_table);
}

static bool differs_by_row(CopyFromState state, const FormData_pg_attribute *column)
{
    if (column->attisdropped || list_member_int(state->attnumlist, column->attnum))
        return false;
    return column->attgenerated ||
           damson_is_volatile(build_column_default(state->rel, column->attnum));
}

static bool is_usual_mark(char mark)
{
    return mark != '\n' && mark != '\r' && mark != '\0' && !IS_HIGHBIT_SET(mark);
}

bool damson_copy_needs_no_executor(CopyFromState state)
{
    Relation table = state->rel;
    TupleDesc row_type = RelationGetDescr(table);
    const CopyFormatOptions *options = &state->opts;
    if (!damson_copy_is_plain(state) || state->attnumlist == NIL ||
        has_row_triggers(table->trigdesc) || table->rd_rel->relispartition ||
        (row_type->constr && row_type->constr->num_check > 0) ||
        !is_usual_mark(options->delim[0]) ||
        (options->csv_mode &&
         !(is_usual_mark(options->quote[0]) && is_usual_mark(options->escape[0]))))
        return false;
    for (int at = 0; at < row_type->natts; at++) {
        if (differs_by_row(state, TupleDescAttr(row_type, at)))
            return false;
    }
    return true;
}

static DmSpelling spelling_of(Oid type)
{
    static const struct {
        Oid type;
        DmSpelling spelling;
    } known[] = {{BOOLOID, DM_SPELL_BOOLEAN},
                 {INT2OID, DM_SPELL_SMALLINT},
                 {INT4OID, DM_SPELL_INTEGER},
                 {INT8OID, DM_SPELL_BIGINT},
                 {FLOAT4OID, DM_SPELL_FLOAT},
                 {FLOAT8OID, DM_SPELL_FLOAT},
                 {NUMERICOID, DM_SPELL_NUMERIC},
                 {DATEOID, DM_SPELL_DATE},
                 {TIMEOID, DM_SPELL_TIME},
                 {TIMESTAMPOID, DM_SPELL_TIMESTAMP},
                 {TIMESTAMPTZOID, DM_SPELL_TIMESTAMPTZ},
                 {TEXTOID, DM_SPELL_TEXT},
                 {VARCHAROID, DM_SPELL_TEXT},
                 {BPCHAROID, DM_SPELL_TEXT},
                 {UUIDOID, DM_SPELL_UUID},
                 {BYTEAOID, DM_SPELL_BYTEA}};
    for (size_t at = 0; at < lengthof(known); at++) {
        if (known[at].type == type)
            return known[at].spelling;
    }
    return DM_SPELL_NOTHING;
}

static DmFieldType field_type(const DamsonCodec *codec)
{
    DmFieldType field = {.spelling = spelling_of(codec->type), .type = codec->engine_type};
    int32 modifier = codec->typmod - VARHDRSZ;
    long zone_seconds = 0;
    switch (field.spelling) {
    case DM_SPELL_NUMERIC:
        if (modifier < 0)
            break;
        field.limit = (modifier >> 16) & 0xFFFF;
        if ((modifier & 0x7FF) != field.type.scale) /* it is negative, or large */
            field.spelling = DM_SPELL_NOTHING;
        break;
    case DM_SPELL_TEXT:
        field.limit = Max(modifier, 0);
        break;
    case DM_SPELL_TIMESTAMPTZ:
        field.knows_z = damson_z_is_utc();
        field.knows_zone = pg_get_timezone_offset(session_timezone, &zone_seconds);
        field.zone_seconds = (int32) zone_seconds;
        /* fall through */
    case DM_SPELL_TIME:
    case DM_SPELL_TIMESTAMP:
        field.limit = codec->typmod < 0 ? TIME_DIGITS : Min(codec->typmod, TIME_DIGITS);
        break;
    default:
        break;
    }
    return field;
}

static uint32 position_of(const DamsonColumns *columns, int number)
{
    uint32 at = 0;
    while (columns->items[at].number != number)
        at++;
    return at;
}

static DmLineField describe_field(CopyFromState state, const DamsonColumns *columns, int number)
{
    const FormData_pg_attribute *attribute =
        TupleDescAttr(RelationGetDescr(state->rel), number - 1);
    uint32 position = position_of(columns, number);
    DmLineField field = {.type = field_type(&columns->items[position].codec),
                         .column = position,
                         .refuses_null = attribute->attnotnull,
                         .force_not_null = state->opts.force_notnull_flags[number - 1],
                         .force_null = state->opts.force_null_flags[number - 1]};
    if (DomainHasConstraints(attribute->atttypid))
        field.type.spelling = DM_SPELL_NOTHING;
    field.doubts_null =
        field.type.spelling == DM_SPELL_NOTHING && !state->in_functions[number - 1].fn_strict;
    return field;
}

static DmVector repeat_default(const DamsonColumn *column, TupleTableSlot *row, DmArena *arena)
{
    bool is_null;
    DmValue value = {0};
    Datum datum = slot_getattr(row, column->number, &is_null);
    if (!is_null)
        damson_encode(&column->codec, datum, &value, arena);
    return dm_vector_repeat(column->codec.engine_type, is_null ? NULL : &value, DM_BATCH_ROWS,
                            arena);
}

DmLineFormat damson_line_format(CopyFromState state, const DamsonColumns *columns,
                                TupleTableSlot *row, DmArena *arena)
{
    const CopyFormatOptions *options = &state->opts;
    DmLineField *fields = DM_ARRAY(arena, DmLineField, list_length(state->attnumlist));
    DmVector *defaults = DM_NEW_ARRAY(arena, DmVector, columns->count);
    ListCell *cell;
    foreach (cell, state->attnumlist)
        fields[foreach_current_index(cell)] = describe_field(state, columns, lfirst_int(cell));
    for (uint32 at = 0; at < columns->count; at++) {
        if (!list_member_int(state->attnumlist, columns->items[at].number))
            defaults[at] = repeat_default(&columns->items[at], row, arena);
    }
    return (DmLineFormat){.is_csv = options->csv_mode,
                          .ends_with_return = state->eol_type == EOL_CRNL,
                          .delimiter = options->delim[0],
                          .quote = options->csv_mode ? options->quote[0] : '\0',
                          .escape = options->csv_mode ? options->escape[0] : '\0',
                          .null_text = dm_copy_text(arena, options->null_print),
                          .null_length = options->null_print_len,
                          .fields = fields,
                          .field_count = list_length(state->attnumlist),
                          .defaults = defaults,
                          .column_count = columns->count};
}

/* See damson_key_vector. */
static bool hashes_as_held(const DamsonCodec *codec)
{
    return !codec->opaque && (codec->type != BPCHAROID || codec->engine_type.pad > 0);
}

/* Rows that only the backend can hash, export or sort stay vectors. */
DmPacking damson_packing(Relation table, const DamsonColumns *columns, DmArena *arena)
{
    const DamsonPlacement *placement = damson_placement(table);
    DmStripeColumn *stored = DM_ARRAY(arena, DmStripeColumn, columns->count);
    uint32 *keys = DM_ARRAY(arena, uint32, placement->key_count);
    DmPacking packing = {
        .columns = stored,
        .column_count = columns->count,
        .part_count = placement->distribution == DAMSON_REPLICATED ? 1 : placement->segment_count,
        .keys = keys,
        .key_count = placement->distribution == DAMSON_HASHED ? placement->key_count : 0};
    bool can_route = true;
    for (uint32 at = 0; at < columns->count; at++) {
        stored[at] = (DmStripeColumn){columns->items[at].number, columns->types[at]};
        can_route &= columns->items[at].portable;
    }
    for (uint32 key = 0; key < packing.key_count; key++) {
        keys[key] = position_of(columns, placement->keys[key]);
        can_route &= hashes_as_held(&columns->items[keys[key]].codec);
    }
    if (placement->segment_count > 0)
        packing.form = can_route ? DM_AS_PARTS : DM_AS_VECTORS;
    else
        packing.form = placement->order_count == 0 ? DM_AS_GROUPS : DM_AS_VECTORS;
    return packing;
}
