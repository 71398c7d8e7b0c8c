#include "tables.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "row.h"

enum {
    CUSTOMERS_PER_SUPPLIER = 15,
    PARTS_PER_SUPPLIER = 20,
    ORDERS_PER_SUPPLIER = 150,
    SUPPLIERS_PER_PART = 4,
    WORDS_PER_PART_NAME = 5,
    CURRENT_DAY = 1263, /* 1995-06-17 */
    LAST_ORDER_DAY = DAY_COUNT - 1 - 151,
};

/* clang-format off */
static const char *const regions[] = {"AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"};
static const struct { const char *name; int region; } nations[] = {
    {"ALGERIA", 0}, {"ARGENTINA", 1}, {"BRAZIL", 1}, {"CANADA", 1}, {"EGYPT", 4},
    {"ETHIOPIA", 0}, {"FRANCE", 3}, {"GERMANY", 3}, {"INDIA", 2}, {"INDONESIA", 2},
    {"IRAN", 4}, {"IRAQ", 4}, {"JAPAN", 2}, {"JORDAN", 4}, {"KENYA", 0},
    {"MOROCCO", 0}, {"MOZAMBIQUE", 0}, {"PERU", 1}, {"CHINA", 2}, {"ROMANIA", 3},
    {"SAUDI ARABIA", 4}, {"VIETNAM", 2}, {"RUSSIA", 3}, {"UNITED KINGDOM", 3},
    {"UNITED STATES", 1}};
static const char *const colors[] = {
    "almond", "antique", "aquamarine", "azure", "beige", "bisque", "black", "blanched", "blue",
    "blush", "brown", "burlywood", "burnished", "chartreuse", "chiffon", "chocolate", "coral",
    "cornflower", "cornsilk", "cream", "cyan", "dark", "deep", "dim", "dodger", "drab",
    "firebrick", "floral", "forest", "frosted", "gainsboro", "ghost", "goldenrod", "green", "grey",
    "honeydew", "hot", "indian", "ivory", "khaki", "lace", "lavender", "lawn", "lemon", "light",
    "lime", "linen", "magenta", "maroon", "medium", "metallic", "midnight", "mint", "misty",
    "moccasin", "navajo", "navy", "olive", "orange", "orchid", "pale", "papaya", "peach", "peru",
    "pink", "plum", "powder", "puff", "purple", "red", "rose", "rosy", "royal", "saddle", "salmon",
    "sandy", "seashell", "sienna", "sky", "slate", "smoke", "snow", "spring", "steel", "tan",
    "thistle", "tomato", "turquoise", "violet", "wheat", "white", "yellow"};
static const char *const grades[] = {"STANDARD", "SMALL", "MEDIUM", "LARGE", "ECONOMY", "PROMO"};
static const char *const finishes[] = {"ANODIZED", "BURNISHED", "PLATED", "POLISHED", "BRUSHED"};
static const char *const metals[] = {"TIN", "NICKEL", "BRASS", "STEEL", "COPPER"};
static const char *const container_sizes[] = {"SM", "LG", "MED", "JUMBO", "WRAP"};
static const char *const containers[] = {"CASE", "BOX", "BAG", "JAR", "PKG", "PACK", "CAN", "DRUM"};
static const char *const markets[] = {
    "AUTOMOBILE", "BUILDING", "FURNITURE", "MACHINERY", "HOUSEHOLD"};
static const char *const priorities[] = {
    "1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"};
static const char *const instructions[] = {
    "DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"};
static const char *const ship_modes[] = {"REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"};
/* clang-format on */

/* A row in the making. Each draw is a statement of its own, since C leaves the order of a call's
 * arguments to the compiler. */
typedef struct {
    const Database *database;
    Table table;
    Random random;
    Row row;
} Draft;

static Draft begin(const Database *database, Table table, int64_t number)
{
    return (Draft){.database = database,
                   .table = table,
                   .random = random_branch(random_branch(database->seed, table), number)};
}

static void finish(Draft *draft)
{
    row_write(&draft->row, draft->database->files[draft->table]);
}

static int64_t draw(Draft *draft, int64_t low, int64_t high)
{
    return random_between(&draft->random, low, high);
}

/* Returns the comment's length. */
static int64_t add_comment(Draft *draft, int min_length, int max_length)
{
    const Text *text = &draft->database->text;
    int64_t length = draw(draft, min_length, max_length);
    int64_t start = draw(draft, 0, (int64_t) text->length - length);
    row_bytes(&draft->row, text->bytes + start, length);
    return length;
}

static void write_region(const Database *database, int key)
{
    Draft draft = begin(database, REGION, key);
    row_integer(&draft.row, key);
    row_text(&draft.row, regions[key]);
    add_comment(&draft, 31, 115);
    finish(&draft);
}

static void write_nation(const Database *database, int key)
{
    Draft draft = begin(database, NATION, key);
    row_integer(&draft.row, key);
    row_text(&draft.row, nations[key].name);
    row_integer(&draft.row, nations[key].region);
    add_comment(&draft, 31, 114);
    finish(&draft);
}

/* Key, name, address, nation, phone and balance, which suppliers and customers share. */
static void add_account(Draft *draft, const char *title, int64_t key)
{
    static const char symbols[64] = "0123456789abcdefghijklmnopqrstuvwxyz"
                                    "ABCDEFGHIJKLMNOPQRSTUVWXYZ, ";
    row_integer(&draft->row, key);
    row_format(&draft->row, "%s#%09" PRId64, title, key);

    char address[40];
    int64_t length = draw(draft, 10, sizeof address);
    for (int64_t i = 0; i < length; i++)
        address[i] = PICK(&draft->random, symbols);
    row_bytes(&draft->row, address, length);

    int nation = (int) draw(draft, 0, COUNT(nations) - 1);
    int area = (int) draw(draft, 100, 999);
    int exchange = (int) draw(draft, 100, 999);
    int line = (int) draw(draft, 1000, 9999);
    row_integer(&draft->row, nation);
    row_format(&draft->row, "%d-%d-%d-%d", nation + 10, area, exchange, line);
    row_hundredths(&draft->row, draw(draft, -99999, 999999));
}

/* Writes "Customer", and later `verdict`, over the comment that ends the row. */
static void plant_review(Draft *draft, int64_t comment_length, const char *verdict)
{
    static const char subject[] = "Customer ";
    int64_t subject_length = sizeof subject - 1;
    int64_t last_start = comment_length - (int64_t) strlen(verdict);
    char *comment = draft->row.bytes + draft->row.length - 1 - comment_length;
    int64_t start = draw(draft, 0, last_start - subject_length);
    memcpy(comment + start, subject, subject_length);
    memcpy(comment + draw(draft, start + subject_length, last_start), verdict, strlen(verdict));
}

static void write_supplier(const Database *database, int64_t key)
{
    Draft draft = begin(database, SUPPLIER, key);
    add_account(&draft, "Supplier", key);
    int64_t comment_length = add_comment(&draft, 25, 100);
    int64_t lot = draw(&draft, 0, 1999); /* five of each verdict per 10,000 suppliers */
    if (lot < 2)
        plant_review(&draft, comment_length, lot == 0 ? "Complaints" : "Recommends");
    finish(&draft);
}

static void write_customer(const Database *database, int64_t key)
{
    Draft draft = begin(database, CUSTOMER, key);
    add_account(&draft, "Customer", key);
    row_text(&draft.row, PICK(&draft.random, markets));
    add_comment(&draft, 29, 116);
    finish(&draft);
}

static int64_t retail_cents(int64_t part)
{
    return 90000 + part / 10 % 20001 + 100 * (part % 1000);
}

static int64_t supplier_of(const Database *database, int64_t part, int64_t index)
{
    int64_t count = database->supplier_count;
    /* A stride under a third of the suppliers keeps a part's four distinct. The specification's
     * formula ensures that only from 240 suppliers up, where this one equals it. */
    int64_t stride = count / 4 + (part - 1) / count % (count >= 12 ? count / 12 : 1);
    return (part + index * stride) % count + 1;
}

static void add_part_name(Draft *draft)
{
    bool used[COUNT(colors)] = {false};
    const char *words[WORDS_PER_PART_NAME];
    for (int count = 0; count < WORDS_PER_PART_NAME;) {
        int64_t color = draw(draft, 0, COUNT(colors) - 1);
        if (!used[color])
            words[count++] = colors[color];
        used[color] = true;
    }
    row_format(&draft->row, "%s %s %s %s %s", words[0], words[1], words[2], words[3], words[4]);
}

static void write_part(const Database *database, int64_t key)
{
    Draft draft = begin(database, PART, key);
    int maker = (int) draw(&draft, 1, 5);
    const char *grade = PICK(&draft.random, grades);
    const char *surface = PICK(&draft.random, finishes);
    const char *container_size = PICK(&draft.random, container_sizes);
    row_integer(&draft.row, key);
    add_part_name(&draft);
    row_format(&draft.row, "Manufacturer#%d", maker);
    row_format(&draft.row, "Brand#%d%d", maker, (int) draw(&draft, 1, 5));
    row_format(&draft.row, "%s %s %s", grade, surface, PICK(&draft.random, metals));
    row_integer(&draft.row, draw(&draft, 1, 50));
    row_format(&draft.row, "%s %s", container_size, PICK(&draft.random, containers));
    row_hundredths(&draft.row, retail_cents(key));
    add_comment(&draft, 5, 22);
    finish(&draft);
}

static void write_partsupp(const Database *database, int64_t part, int index)
{
    Draft draft = begin(database, PARTSUPP, part * SUPPLIERS_PER_PART + index);
    row_integer(&draft.row, part);
    row_integer(&draft.row, supplier_of(database, part, index));
    row_integer(&draft.row, draw(&draft, 1, 9999));
    row_hundredths(&draft.row, draw(&draft, 100, 100000));
    add_comment(&draft, 49, 198);
    finish(&draft);
}

typedef struct {
    int64_t key;
    int64_t day;
    int64_t total_cents;
    int open_line_count;
} Order;

static void add_line_dates(Draft *draft, Order *order)
{
    int64_t ship_day = order->day + draw(draft, 1, 121);
    int64_t receipt_day = ship_day + draw(draft, 1, 30);
    const char *settled = draw(draft, 0, 1) ? "R" : "A";
    row_text(&draft->row, receipt_day > CURRENT_DAY ? "N" : settled);
    row_text(&draft->row, ship_day > CURRENT_DAY ? "O" : "F");
    row_date(&draft->row, ship_day);
    row_date(&draft->row, order->day + draw(draft, 30, 90));
    row_date(&draft->row, receipt_day);
    order->open_line_count += ship_day > CURRENT_DAY;
}

static void write_line(const Database *database, Order *order, int number)
{
    Draft draft = begin(database, LINEITEM, order->key * 8 + number);
    int64_t part = draw(&draft, 1, database->supplier_count * PARTS_PER_SUPPLIER);
    int64_t quantity = draw(&draft, 1, 50);
    int64_t discount_percent = draw(&draft, 0, 10);
    int64_t tax_percent = draw(&draft, 0, 8);
    int64_t cents = quantity * retail_cents(part);
    row_integer(&draft.row, order->key);
    row_integer(&draft.row, part);
    row_integer(&draft.row, supplier_of(database, part, draw(&draft, 0, SUPPLIERS_PER_PART - 1)));
    row_integer(&draft.row, number);
    row_integer(&draft.row, quantity);
    row_hundredths(&draft.row, cents);
    row_hundredths(&draft.row, discount_percent);
    row_hundredths(&draft.row, tax_percent);
    add_line_dates(&draft, order);
    row_text(&draft.row, PICK(&draft.random, instructions));
    row_text(&draft.row, PICK(&draft.random, ship_modes));
    add_comment(&draft, 10, 43);
    finish(&draft);
    order->total_cents += cents * (100 - discount_percent) * (100 + tax_percent) / 10000;
}

/* Every third customer has no orders. */
static int64_t draw_ordering_customer(Draft *draft)
{
    int64_t count = draft->database->supplier_count * CUSTOMERS_PER_SUPPLIER;
    int64_t rank = draw(draft, 0, count - count / 3 - 1);
    return rank + rank / 2 + 1;
}

static void write_order(const Database *database, int64_t number)
{
    Draft draft = begin(database, ORDERS, number);
    /* Of every 32 keys, only the first 8 are used. */
    Order order = {.key = number / 8 * 32 + number % 8, .day = draw(&draft, 0, LAST_ORDER_DAY)};
    int line_count = (int) draw(&draft, 1, 7);
    for (int line = 1; line <= line_count; line++)
        write_line(database, &order, line);

    const char *unfinished = order.open_line_count == line_count ? "O" : "P";
    row_integer(&draft.row, order.key);
    row_integer(&draft.row, draw_ordering_customer(&draft));
    row_text(&draft.row, order.open_line_count == 0 ? "F" : unfinished);
    row_hundredths(&draft.row, order.total_cents);
    row_date(&draft.row, order.day);
    row_text(&draft.row, PICK(&draft.random, priorities));
    row_format(&draft.row, "Clerk#%09" PRId64, draw(&draft, 1, database->supplier_count / 10));
    row_integer(&draft.row, 0);
    add_comment(&draft, 19, 78);
    finish(&draft);
}

void write_tables(const Database *database)
{
    int64_t suppliers = database->supplier_count;
    for (int key = 0; key < COUNT(regions); key++)
        write_region(database, key);
    for (int key = 0; key < COUNT(nations); key++)
        write_nation(database, key);
    for (int64_t key = 1; key <= suppliers; key++)
        write_supplier(database, key);
    for (int64_t key = 1; key <= suppliers * CUSTOMERS_PER_SUPPLIER; key++)
        write_customer(database, key);
    for (int64_t key = 1; key <= suppliers * PARTS_PER_SUPPLIER; key++) {
        write_part(database, key);
        for (int index = 0; index < SUPPLIERS_PER_PART; index++)
            write_partsupp(database, key, index);
    }
    for (int64_t number = 1; number <= suppliers * ORDERS_PER_SUPPLIER; number++)
        write_order(database, number);
}
