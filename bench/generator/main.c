/* main.c: writes TPC-H-shaped tables as FOLDER/TABLE.csv. The same arguments give the same bytes.
 * The shape is the Transaction Processing Performance Council's; the rows are not dbgen's. */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>

#include "tables.h"

#define MIN_SCALE 0.001
#define MAX_SCALE 10000.0 /* beyond it, part keys outgrow an integer column */

enum { SUPPLIERS_PER_SCALE = 10000, TEXT_BYTES_PER_SUPPLIER = 8192, MAX_TEXT_BYTES = 300 << 20 };

static const char *const table_names[TABLE_COUNT] = {
    [REGION] = "region", [NATION] = "nation",     [SUPPLIER] = "supplier", [CUSTOMER] = "customer",
    [PART] = "part",     [PARTSUPP] = "partsupp", [ORDERS] = "orders",     [LINEITEM] = "lineitem"};

static int64_t parse_supplier_count(const char *text)
{
    char *end;
    double scale = strtod(text, &end);
    if (*end != '\0' || !(scale >= MIN_SCALE && scale <= MAX_SCALE))
        errx(EXIT_FAILURE, "the scale must be from %g to %g, not \"%s\"", MIN_SCALE, MAX_SCALE,
             text);
    return (int64_t) ((scale + MIN_SCALE / 100) *
                      SUPPLIERS_PER_SCALE); /* despite binary rounding */
}

static uint64_t parse_seed(const char *text)
{
    char *end;
    errno = 0;
    uint64_t seed = strtoull(text, &end, 10);
    if (!isdigit((unsigned char) text[0]) || *end != '\0' || errno != 0)
        errx(EXIT_FAILURE, "the seed must be a whole number, not \"%s\"", text);
    return seed;
}

static FILE *create_file(const char *folder, const char *table)
{
    char *path;
    if (asprintf(&path, "%s/%s.csv", folder, table) < 0)
        err(EXIT_FAILURE, "could not allocate a path");
    FILE *file = fopen(path, "w");
    if (!file)
        err(EXIT_FAILURE, "could not create \"%s\"", path);
    free(path);
    return file;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4)
        errx(EXIT_FAILURE, "usage: tpch-generate SCALE FOLDER [SEED]");
    Database database = {.supplier_count = parse_supplier_count(argv[1]),
                         .seed = {argc > 3 ? parse_seed(argv[3]) : 1}};
    for (int table = 0; table < TABLE_COUNT; table++)
        database.files[table] = create_file(argv[2], table_names[table]);

    int64_t text_bytes = database.supplier_count * TEXT_BYTES_PER_SUPPLIER;
    database.text = text_generate(random_branch(database.seed, TABLE_COUNT),
                                  text_bytes < MAX_TEXT_BYTES ? text_bytes : MAX_TEXT_BYTES);
    write_tables(&database);
    free(database.text.bytes);

    for (int table = 0; table < TABLE_COUNT; table++)
        if (ferror(database.files[table]) || fclose(database.files[table]) != 0)
            err(EXIT_FAILURE, "could not write \"%s/%s.csv\"", argv[2], table_names[table]);
    return EXIT_SUCCESS;
}
