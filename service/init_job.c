/* service/init_job.c: naming the tables, guessing their joins from column names, and writing it all as SQL. */
#include "service/init_job.h"

#include <ctype.h>
#include <strings.h>

#include "service/kafka/properties.h"

typedef struct draft draft;
struct draft {
    const char *name, *topic;
    inferred_table found;
    const char *key_note;
    /* Its place in the join: `referrer` has the column `reference`, which holds this table's key. */
    bool joined;
    const draft *referrer;
    const char *reference;
};

typedef struct {
    const draft *from;
    const inferred_column *column;
    const char *name;
} selected_column;

typedef struct {
    arena arena;
    const options *connection;
    draft *tables, **order; /* The join's tables, its root first. */
    size_t table_count, order_count;
    buf *out;
} proposal;

static const char *quoted(proposal *p, char quote, const char *text)
{
    char *copy = arena_alloc(&p->arena, 2 * strlen(text) + 3), *end = copy;
    *end++ = quote;
    for (; *text; text++) {
        if (*text == quote)
            *end++ = quote;
        *end++ = *text;
    }
    *end++ = quote;
    *end = '\0';
    return copy;
}

/* Flink reserves hundreds of words, so every name is quoted. */
static const char *sql_name(proposal *p, const char *name)
{
    return quoted(p, '`', name);
}

/* Ends the line. The text may come from records, and must not be able to end the comment. */
static void write_comment(proposal *p, const char *text)
{
    buf_add_text(p->out, "-- ");
    for (; *text; text++)
        buf_add_char(p->out, iscntrl((uint8_t)*text) ? (char)' ' : *text);
    buf_add_char(p->out, '\n');
}

static const inferred_column *column_called(const draft *t, const char *name)
{
    for (size_t i = 0; i < t->found.column_count; i++)
        if (strcasecmp(t->found.columns[i].name, name) == 0)
            return &t->found.columns[i];
    return NULL;
}

static bool is_changelog(const draft *t)
{
    for (size_t i = 0; i < t->found.option_count; i++)
        if (strstr(t->found.options[i].value, "debezium-") || strstr(t->found.options[i].value, "upsert-"))
            return true;
    return false;
}

static void guess_key(proposal *p, draft *t)
{
    if (t->found.key_count > 0 || !is_changelog(t))
        return;
    const inferred_column *id = column_called(t, "id");
    t->key_note = "The records have no keys. Add PRIMARY KEY (...) NOT ENFORCED, or the job will not start.";
    if (id) {
        ARENA_PUSH(&p->arena, t->found.key, t->found.key_count) = id->name;
        t->key_note = "The records have no keys, so the primary key is a guess.";
    }
}

static const char *last_part(const char *topic)
{
    const char *dot = strrchr(topic, '.');
    return dot && dot[1] ? dot + 1 : topic;
}

static bool names_a_table(const proposal *p, const char *name)
{
    for (size_t i = 0; i < p->table_count; i++)
        if (strcasecmp(p->tables[i].name, name) == 0)
            return true;
    return false;
}

static const char *unused_name(proposal *p, const char *wanted)
{
    const char *name = wanted;
    for (int n = 2; names_a_table(p, name); n++)
        name = arena_printf(&p->arena, "%s_%d", wanted, n);
    return name;
}

/* "user" for user_id, userId and USERID; NULL if the name does not end that way. */
static const char *stem_of(proposal *p, const char *column)
{
    size_t len = strlen(column);
    if (len < 3 || strcasecmp(column + len - 2, "id") != 0)
        return NULL;
    return arena_text(&p->arena, (slice){column, len - 2 - (column[len - 3] == '_')});
}

static bool is_name_or_plural(const char *table_name, const char *word)
{
    size_t len = strlen(word);
    if (len > 0 && tolower((uint8_t)word[len - 1]) == 'y' && strncasecmp(table_name, word, len - 1) == 0 &&
        strcasecmp(table_name + len - 1, "ies") == 0)
        return true;
    if (strncasecmp(table_name, word, len) != 0)
        return false;
    return !table_name[len] || strcasecmp(table_name + len, "s") == 0 || strcasecmp(table_name + len, "es") == 0;
}

static bool refers_to(proposal *p, const inferred_column *column, const draft *target)
{
    const inferred_column *key = target->found.key_count == 1 ? column_called(target, target->found.key[0]) : NULL;
    if (!key ||
        (column->type.kind != key->type.kind && !(type_is_numeric(&column->type) && type_is_numeric(&key->type))))
        return false;
    const char *stem = stem_of(p, column->name);
    return (stem && is_name_or_plural(last_part(target->topic), stem)) ||
           (strcasecmp(column->name, key->name) == 0 && strcasecmp(key->name, "id") != 0);
}

/* Follows references from `root`, so that every join is many-to-one and the result keeps the root's key. */
static void join_from(proposal *p, draft *root)
{
    for (size_t i = 0; i < p->table_count; i++)
        p->tables[i].joined = &p->tables[i] == root;
    p->order[0] = root;
    p->order_count = 1;
    for (size_t next = 0; next < p->order_count; next++) {
        const draft *from = p->order[next];
        for (const inferred_column *c = from->found.columns; c != END_OF(from->found.columns, from->found.column_count);
             c++) {
            for (draft *target = p->tables; target < p->tables + p->table_count; target++) {
                if (!target->joined && refers_to(p, c, target)) {
                    target->joined = true;
                    target->referrer = from;
                    target->reference = c->name;
                    p->order[p->order_count++] = target;
                }
            }
        }
    }
}

static void choose_join(proposal *p)
{
    draft *best = p->tables;
    size_t most = 0;
    for (draft *root = p->tables; root < p->tables + p->table_count; root++) {
        join_from(p, root);
        if (p->order_count > most) {
            best = root;
            most = p->order_count;
        }
    }
    join_from(p, best);
    best->joined = most > 1;
}

/* NULL if the value can stand in the file. One that holds "${" cannot, since the job would expand it. */
static const char *variable_for(proposal *p, const option *o)
{
    if (!kafka_property_is_secret(o->name) && !strstr(o->value, "${"))
        return NULL;
    char *name = arena_printf(&p->arena, "KAFKA_%s", strchr(o->name, '.') + 1);
    for (char *c = name; *c; c++)
        *c = (char)(isalnum((uint8_t)*c) ? toupper((uint8_t)*c) : '_');
    return name;
}

static void write_option(proposal *p, const char *name, const char *text)
{
    buf_printf(p->out, ",\n  %s = %s", quoted(p, '\'', name), quoted(p, '\'', text));
}

static void write_column(proposal *p, const char *name, const type *t, const char *note, bool last)
{
    buf_printf(p->out, "  %s %s%s%s", sql_name(p, name), type_name(t, &p->arena), last ? "" : ",", note ? " " : "\n");
    if (note)
        write_comment(p, note);
}

/* Everything of a CREATE TABLE after its columns. */
static void write_table_end(proposal *p, const inferred_table *t, const char *topic)
{
    for (size_t i = 0; i < t->key_count; i++)
        buf_printf(p->out, "%s%s%s", i == 0 ? "  PRIMARY KEY (" : ", ", sql_name(p, t->key[i]),
                   i + 1 == t->key_count ? ") NOT ENFORCED\n" : "");
    buf_printf(p->out, ") WITH (\n  'topic' = %s", quoted(p, '\'', topic));
    for (size_t i = 0; i < t->option_count; i++)
        write_option(p, t->options[i].name, t->options[i].value);
    for (const option *o = p->connection->items; o != END_OF(p->connection->items, p->connection->count); o++) {
        const char *variable = variable_for(p, o);
        write_option(p, o->name, variable ? arena_printf(&p->arena, "${%s}", variable) : o->value);
    }
    buf_add_text(p->out, "\n);\n");
}

static void write_source(proposal *p, const draft *t)
{
    const inferred_table *found = &t->found;
    buf_add_char(p->out, '\n');
    if (found->problem)
        write_comment(p, arena_printf(&p->arena, "Some records could not be read: %s.", found->problem));
    if (t->key_note)
        write_comment(p, t->key_note);
    buf_printf(p->out, "CREATE TABLE %s (\n", sql_name(p, t->name));
    for (size_t i = 0; i < found->column_count; i++)
        write_column(p, found->columns[i].name, &found->columns[i].type, found->columns[i].note,
                     i + 1 == found->column_count && found->key_count == 0);
    write_table_end(p, found, t->topic);
}

static bool is_selected(const selected_column *columns, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(columns[i].name, name) == 0)
            return true;
    return false;
}

/* All of the root's columns, and the others' but for the keys that the references repeat. */
static selected_column *select_columns(proposal *p, size_t *count)
{
    selected_column *columns = NULL;
    for (size_t i = 0; i < p->order_count; i++) {
        const draft *t = p->order[i];
        const char *stem = i > 0 ? stem_of(p, t->reference) : NULL;
        for (const inferred_column *c = t->found.columns; c != END_OF(t->found.columns, t->found.column_count); c++) {
            if (i > 0 && c == column_called(t, t->found.key[0]))
                continue;
            const char *name = c->name;
            while (is_selected(columns, *count, name))
                name = arena_printf(&p->arena, "%s_%s", stem && *stem ? stem : t->name, name);
            ARENA_PUSH(&p->arena, columns, *count) = (selected_column){t, c, name};
        }
    }
    return columns;
}

static void write_sink(proposal *p, const char *name, const selected_column *columns, size_t count)
{
    const inferred_table *root = &p->order[0]->found;
    const char *key_fields = "";
    for (size_t i = 0; i < root->key_count; i++)
        key_fields = arena_printf(&p->arena, "%s%s%s", key_fields, i ? ";" : "", root->key[i]);
    const inferred_option formats[] = {
        {"connector", "kafka"}, {"value.format", "debezium-json"}, {"key.format", "json"}, {"key.fields", key_fields}};
    inferred_table sink = {.key = root->key,
                           .key_count = root->key_count,
                           .options = formats,
                           .option_count = root->key_count ? COUNT_OF(formats) : 2};
    buf_printf(p->out, "\nCREATE TABLE %s (\n", sql_name(p, name));
    for (size_t i = 0; i < count; i++)
        write_column(p, columns[i].name, &columns[i].column->type, NULL, i + 1 == count && sink.key_count == 0);
    write_table_end(p, &sink, name);
}

static void write_join(proposal *p)
{
    size_t count = 0;
    const selected_column *columns = select_columns(p, &count);
    const char *name = unused_name(p, arena_printf(&p->arena, "%s_joined", p->order[0]->name));
    write_sink(p, name, columns, count);

    buf_add_char(p->out, '\n');
    write_comment(p, "The join is a guess from the columns' names. LEFT JOIN would keep the rows that have no match.");
    buf_printf(p->out, "INSERT INTO %s\nSELECT", sql_name(p, name));
    for (const selected_column *c = columns; c != END_OF(columns, count); c++) {
        buf_printf(p->out, "%s\n  %s.%s", c == columns ? "" : ",", sql_name(p, c->from->name),
                   sql_name(p, c->column->name));
        if (c->name != c->column->name)
            buf_printf(p->out, " AS %s", sql_name(p, c->name));
    }
    buf_printf(p->out, "\nFROM %s", sql_name(p, p->order[0]->name));
    for (size_t i = 1; i < p->order_count; i++) {
        const draft *t = p->order[i];
        buf_printf(p->out, "\nINNER JOIN %s ON %s.%s = %s.%s", sql_name(p, t->name), sql_name(p, t->referrer->name),
                   sql_name(p, t->reference), sql_name(p, t->name), sql_name(p, t->found.key[0]));
    }
    buf_add_text(p->out, ";\n");
}

static void write_lone_view(proposal *p, const draft *t)
{
    buf_add_char(p->out, '\n');
    if (p->table_count > 1)
        write_comment(p, "No column's name suggests a join to this table, so it is only served over HTTP.");
    buf_printf(p->out, "CREATE VIEW %s AS SELECT * FROM %s;\n",
               sql_name(p, unused_name(p, arena_printf(&p->arena, "%s_rows", t->name))), sql_name(p, t->name));
}

void init_write_job(const sampled_topic *topics, size_t count, const options *connection, buf *out)
{
    proposal p = {.connection = connection, .out = out};
    p.tables = ARENA_NEW(&p.arena, draft, count);
    p.order = ARENA_NEW(&p.arena, draft *, count);
    for (; p.table_count < count; p.table_count++) {
        const sampled_topic *from = &topics[p.table_count];
        draft *t = &p.tables[p.table_count];
        *t = (draft){.name = unused_name(&p, last_part(from->topic)), .topic = from->topic, .found = from->found};
        guess_key(&p, t);
    }
    choose_join(&p);

    write_comment(&p, "Written by `cdcjoin init` from a sample of each topic. A comment marks each guess.");
    for (const option *o = connection->items; o != END_OF(connection->items, connection->count); o++)
        if (variable_for(&p, o))
            write_comment(&p, arena_printf(&p.arena, "Set the environment variable %s.", variable_for(&p, o)));
    for (size_t i = 0; i < count; i++)
        write_source(&p, &p.tables[i]);
    if (p.order_count > 1)
        write_join(&p);
    for (size_t i = 0; i < count; i++)
        if (!p.tables[i].joined)
            write_lone_view(&p, &p.tables[i]);
    arena_free(&p.arena);
}
