/* generate (-b BROKERS -p TOPIC_PREFIX | -d FOLDER) [-s SEED] [-c CHANGES] [-l] [-e] TABLE...
 *
 * Writes what Debezium's PostgreSQL connector writes for tables with REPLICA IDENTITY FULL: their snapshot, or with -c
 * the random changes that follow it. Then it prints the counts of events and of records (tombstones included), and
 * the digest of the tables' join. The same seed gives the same bytes.
 *
 *   TABLE   NAME:ROWS:COLUMN,...  Each table also has an `id`. A column is text, or written as COLUMN=TABLE it is a
 *           foreign key to a later table. The join has the first table's id and then every other column.
 *   -b      Changes are held in an open transaction until standard input ends, so that they all appear at once.
 *   -d      Appends the values, one a line, to FOLDER/NAME.json.
 *   -l      The joins are LEFT joins, and one foreign key in eleven matches nothing.
 *   -e      Keys and values have schema envelopes. */
#include "bench.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { TABLES_MAX = 16, COLUMNS_MAX = 64, TEXT_BYTES_MAX = 1 << 15 };

/* The mix of changes. What is left of 100 deletes a row of the first table. */
enum { PARENT_UPDATE_PERCENT = 30, UPDATE_PERCENT = 45, MOVE_PERCENT = 15 };

typedef struct {
    size_t len;
    char bytes[TEXT_BYTES_MAX];
} text;

typedef struct table {
    const char *name;
    uint32_t row_count; /* Ids start at 1. */
    size_t column_count;
    const char *columns[COLUMNS_MAX];
    struct table *parents[COLUMNS_MAX]; /* NULL for a text column. */
    uint32_t *cells;                    /* By id and column: a parent's id, or the seed of a word. */
    text key_schema, value_schema;
    rd_kafka_topic_t *topic;
    FILE *file;
} table;

typedef struct {
    table tables[TABLES_MAX];
    size_t table_count;
    bool *deleted; /* By id of the first table. */
    bool left, envelopes;
    uint64_t random_state, events, records;
    rd_kafka_t *producer;
} database;

__attribute__((format(printf, 2, 3))) static void add(text *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    out->len += (size_t)vsnprintf(out->bytes + out->len, sizeof out->bytes - out->len, format, args);
    va_end(args);
    if (out->len >= sizeof out->bytes)
        errx(1, "a record is longer than %d bytes", TEXT_BYTES_MAX);
}

static uint32_t random_below(database *db, uint32_t bound)
{
    db->random_state += 0x9e3779b97f4a7c15U;
    return bound ? (uint32_t)(scramble(db->random_state) % bound) : 0;
}

static uint32_t *row_of(const table *t, uint32_t id)
{
    return t->cells + (size_t)id * t->column_count;
}

static uint32_t random_cell(database *db, const table *parent)
{
    if (!parent)
        return random_below(db, UINT32_MAX);
    return 1 + random_below(db, parent->row_count + (db->left ? parent->row_count / 10 : 0));
}

/* Adds a word of 6 to 14 letters. */
static void add_word(text *out, uint32_t seed)
{
    static const char consonants[] = "bcdfghklmnprstvz";
    static const char vowels[] = "aeio";
    char word[16] = {0};
    uint64_t bits = scramble(seed);
    for (size_t i = 0; i < 6 + seed % 9; i++, bits >>= 4)
        word[i] = *(i % 2 ? vowels + bits % 4 : consonants + bits % 16);
    add(out, "\"%s\"", word);
}

/* Adds a comma and a member for each column. Without `cells`, the members are null. */
static void add_columns(text *out, const table *t, const uint32_t *cells)
{
    for (size_t c = 0; c < t->column_count; c++) {
        add(out, ",\"%s\":%s", t->columns[c], cells ? "" : "null");
        if (cells && t->parents[c])
            add(out, "%" PRIu32, cells[c]);
        else if (cells)
            add_word(out, cells[c]);
    }
}

static void add_row(text *out, const char *member, const table *t, uint32_t id, const uint32_t *cells)
{
    if (!cells) {
        add(out, "\"%s\":null,", member);
        return;
    }
    add(out, "\"%s\":{\"id\":%" PRIu32, member, id);
    add_columns(out, t, cells);
    add(out, "},");
}

/* Adds the Connect schemas of `fields`, a list of TYPE:NAME. */
static void add_fields(text *out, const char *fields)
{
    char type[16];
    char name[32];
    for (int used = 0; sscanf(fields, " %15[^:]:%31s%n", type, name, &used) == 2; fields += used)
        add(out, "{\"type\":\"%s\",\"optional\":true,\"field\":\"%s\"}%s", type, name, fields[used] ? "," : "");
}

static void describe(table *t)
{
    static const char open_struct[] = "{\"type\":\"struct\",\"fields\":[";
    static const char id_field[] = "{\"type\":\"int64\",\"optional\":false,\"field\":\"id\"}";
    add(&t->key_schema,
        "{\"schema\":%s%s],\"optional\":false,\"name\":\"shop.public.%s.Key\"},\"payload\":", open_struct, id_field,
        t->name);

    text *out = &t->value_schema;
    add(out, "{\"schema\":%s", open_struct);
    for (int image = 0; image < 2; image++) {
        add(out, "%s%s", open_struct, id_field);
        for (size_t c = 0; c < t->column_count; c++)
            add(out, ",{\"type\":\"%s\",\"optional\":true,\"field\":\"%s\"}", t->parents[c] ? "int64" : "string",
                t->columns[c]);
        add(out, "],\"optional\":true,\"name\":\"shop.public.%s.Value\",\"field\":\"%s\"},", t->name,
            image ? "after" : "before");
    }
    add(out, "%s", open_struct);
    add_fields(out, "string:version string:connector string:name int64:ts_ms string:snapshot string:db string:sequence "
                    "int64:ts_us int64:ts_ns string:schema string:table int64:txId int64:lsn int64:xmin");
    add(out, "],\"optional\":false,\"name\":\"io.debezium.connector.postgresql.Source\",\"field\":\"source\"},%s",
        open_struct);
    add_fields(out, "string:id int64:total_order int64:data_collection_order");
    add(out, "],\"optional\":true,\"name\":\"event.block\",\"version\":1,\"field\":\"transaction\"},");
    add_fields(out, "string:op int64:ts_ms int64:ts_us int64:ts_ns");
    add(out, "],\"optional\":false,\"name\":\"shop.public.%s.Envelope\",\"version\":2},\"payload\":", t->name);
}

static void add_times(text *out, uint64_t time_us)
{
    add(out, "\"ts_ms\":%" PRIu64 ",\"ts_us\":%" PRIu64 ",\"ts_ns\":%" PRIu64 "000", time_us / 1000, time_us, time_us);
}

static void add_source(text *out, const table *t, char op, uint64_t position, uint64_t time_us)
{
    uint64_t lsn = 26000000000U + position * 184;
    add(out, "\"source\":{\"version\":\"3.6.1.Final\",\"connector\":\"postgresql\",\"name\":\"shop\",");
    add_times(out, time_us);
    add(out,
        ",\"snapshot\":\"%s\",\"db\":\"shop\",\"sequence\":\"[\\\"%" PRIu64 "\\\",\\\"%" PRIu64 "\\\"]\","
        "\"schema\":\"public\",\"table\":\"%s\",\"txId\":%" PRIu64 ",\"lsn\":%" PRIu64 ",\"xmin\":null},",
        op == 'r' ? "true" : "false", lsn - 56, lsn, t->name, 7000000 + position, lsn);
}

static void emit(database *db, table *t, char op, uint32_t id, const uint32_t *before, const uint32_t *after)
{
    static text key;
    static text value;
    db->events++;
    uint64_t position = op == 'r' ? 0 : db->events; /* A snapshot is taken at one position. */
    uint64_t time_us = 1767225600000000U + position * 97;
    const char *close = db->envelopes ? "}}" : "}";

    key.len = value.len = 0;
    add(&key, "%s{\"id\":%" PRIu32 "%s", t->key_schema.bytes, id, close);
    add(&value, "%s{", t->value_schema.bytes);
    add_row(&value, "before", t, id, before);
    add_row(&value, "after", t, id, after);
    add_source(&value, t, op, position, time_us);
    add(&value, "\"transaction\":null,\"op\":\"%c\",", op);
    add_times(&value, time_us + 212345);
    add(&value, "%s", close);

    db->records++;
    if (t->file) {
        if (fprintf(t->file, "%s\n", value.bytes) < 0)
            err(1, "%s", t->name);
        return;
    }
    produce(db->producer, t->topic, key.bytes, key.len, value.bytes, value.len);
    if (op == 'd') {
        produce(db->producer, t->topic, key.bytes, key.len, NULL, 0);
        db->records++;
    }
}

static void load(database *db, bool publish)
{
    for (table *t = db->tables; t < db->tables + db->table_count; t++) {
        for (uint32_t id = 1; id <= t->row_count; id++) {
            for (size_t c = 0; c < t->column_count; c++)
                row_of(t, id)[c] = random_cell(db, t->parents[c]);
            if (publish)
                emit(db, t, 'r', id, NULL, row_of(t, id));
        }
    }
}

/* Changes one column of a row: a foreign key or a text. */
static void update(database *db, table *t, uint32_t id, bool foreign_key)
{
    uint32_t before[COLUMNS_MAX];
    memcpy(before, row_of(t, id), t->column_count * sizeof *before);
    size_t c = 0;
    do
        c = random_below(db, (uint32_t)t->column_count);
    while ((t->parents[c] != NULL) != foreign_key);
    row_of(t, id)[c] = random_cell(db, t->parents[c]);
    emit(db, t, 'u', id, before, row_of(t, id));
}

/* Every row outside the first table is equally likely. */
static void update_parent(database *db)
{
    uint32_t total = 0;
    for (size_t i = 1; i < db->table_count; i++)
        total += db->tables[i].row_count;
    uint32_t index = random_below(db, total);
    table *t = db->tables + 1;
    for (; index >= t->row_count; t++)
        index -= t->row_count;
    update(db, t, index + 1, false);
}

static void change(database *db)
{
    uint32_t kind = random_below(db, 100);
    if (kind < PARENT_UPDATE_PERCENT) {
        update_parent(db);
        return;
    }
    table *t = db->tables;
    uint32_t id = 0;
    do
        id = 1 + random_below(db, t->row_count);
    while (db->deleted[id]);
    if (kind < PARENT_UPDATE_PERCENT + UPDATE_PERCENT + MOVE_PERCENT) {
        update(db, t, id, kind >= PARENT_UPDATE_PERCENT + UPDATE_PERCENT);
    } else {
        db->deleted[id] = true;
        emit(db, t, 'd', id, row_of(t, id), NULL);
    }
}

static uint64_t digest_join(const database *db)
{
    static text row;
    uint64_t digest = 0;
    for (uint32_t id = 1; id <= db->tables[0].row_count; id++) {
        if (db->deleted[id])
            continue;
        uint32_t ids[TABLES_MAX] = {id};
        row.len = 0;
        add(&row, "{\"id\":%" PRIu32, id);
        for (size_t i = 0; i < db->table_count; i++) {
            const table *t = db->tables + i;
            const uint32_t *cells = ids[i] >= 1 && ids[i] <= t->row_count ? row_of(t, ids[i]) : NULL;
            add_columns(&row, t, cells);
            for (size_t c = 0; cells && c < t->column_count; c++)
                if (t->parents[c])
                    ids[t->parents[c] - db->tables] = cells[c];
        }
        add(&row, "}");
        digest += hash_row(row.bytes, row.len);
    }
    return digest;
}

static table *find_later_table(database *db, table *child, const char *name)
{
    for (table *t = child + 1; t < db->tables + db->table_count; t++)
        if (strcmp(t->name, name) == 0)
            return t;
    errx(2, "table %s must follow table %s", name, child->name);
}

static void parse_table(database *db, table *t, char *spec)
{
    t->name = strsep(&spec, ":");
    t->row_count = spec ? (uint32_t)strtoul(strsep(&spec, ":"), NULL, 10) : 0;
    size_t foreign_keys = 0;
    for (; spec && t->column_count < COLUMNS_MAX; t->column_count++) {
        char *column = strsep(&spec, ",");
        t->columns[t->column_count] = strsep(&column, "=");
        t->parents[t->column_count] = column ? find_later_table(db, t, column) : NULL;
        foreign_keys += column != NULL;
    }
    if (spec || t->row_count == 0 || foreign_keys >= t->column_count || (t == db->tables && foreign_keys == 0))
        errx(2, "table %s needs rows, a text column, at most %d columns, and a foreign key if it is the first", t->name,
             COLUMNS_MAX);
    t->cells = allocate((t->row_count + 1UL) * t->column_count, sizeof *t->cells);
    if (db->envelopes)
        describe(t);
}

static void open_output(database *db, table *t, const char *prefix, const char *folder)
{
    static text name;
    name.len = 0;
    if (folder) {
        add(&name, "%s/%s.json", folder, t->name);
        t->file = fopen(name.bytes, "a");
        if (!t->file)
            err(1, "%s", name.bytes);
    } else {
        add(&name, "%s%s", prefix, t->name);
        t->topic = rd_kafka_topic_new(db->producer, name.bytes, NULL);
        count_partitions(db->producer, t->topic);
    }
}

static void flush_output(database *db)
{
    if (db->producer ? rd_kafka_flush(db->producer, TIMEOUT_MS) != 0 : fflush(NULL) != 0)
        errx(1, "could not write every record");
}

int main(int argc, char **argv)
{
    static database db;
    const char *brokers = NULL;
    const char *prefix = "";
    const char *folder = NULL;
    uint64_t changes = 0;
    for (int option = 0; (option = getopt(argc, argv, "b:p:d:s:c:le")) != -1;) {
        brokers = option == 'b' ? optarg : brokers;
        prefix = option == 'p' ? optarg : prefix;
        folder = option == 'd' ? optarg : folder;
        changes = option == 'c' ? strtoull(optarg, NULL, 10) : changes;
        db.random_state = option == 's' ? scramble(strtoull(optarg, NULL, 10)) : db.random_state;
        db.left |= option == 'l';
        db.envelopes |= option == 'e';
        if (option == '?')
            return 2;
    }
    db.table_count = (size_t)(argc - optind);
    if (!brokers == !folder || db.table_count < 2 || db.table_count > TABLES_MAX)
        errx(2, "usage: generate (-b BROKERS -p PREFIX | -d FOLDER) [-s SEED] [-c CHANGES] [-l] [-e] TABLE TABLE...");

    if (brokers)
        db.producer = open_producer(brokers, changes ? "generate" : NULL);
    for (size_t i = db.table_count; i-- > 0;) {
        parse_table(&db, db.tables + i, argv[(size_t)optind + i]);
        open_output(&db, db.tables + i, prefix, folder);
    }
    if (changes > 5UL * db.tables[0].row_count)
        errx(2, "so many changes would delete most of table %s", db.tables[0].name);
    db.deleted = allocate(db.tables[0].row_count + 1UL, sizeof *db.deleted);

    load(&db, changes == 0);
    for (uint64_t i = 0; i < changes; i++)
        change(&db);
    flush_output(&db);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", db.events, db.records, digest_join(&db));
    if (fflush(stdout) != 0)
        err(1, "stdout");
    if (brokers && changes) {
        while (getchar() != EOF)
            continue;
        must(rd_kafka_commit_transaction(db.producer, -1));
    }
    return 0;
}
