/* tables.h: the rows of the eight tables, by the rules in clause 4.2 of the TPC-H specification. */
#ifndef TPCH_TABLES_H
#define TPCH_TABLES_H

#include <stdio.h>

#include "text.h"

typedef enum {
    REGION,
    NATION,
    SUPPLIER,
    CUSTOMER,
    PART,
    PARTSUPP,
    ORDERS,
    LINEITEM,
    TABLE_COUNT
} Table;

typedef struct {
    Random seed;
    int64_t supplier_count; /* 10,000 per unit of scale; the other tables are multiples of it */
    Text text;
    FILE *files[TABLE_COUNT];
} Database;

void write_tables(const Database *database);

#endif
