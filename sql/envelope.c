/* sql/envelope.c: answering a raw envelope with the declaration of the table that it carries. */
#include "sql/envelope.h"

#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "sql/names.h"
#include "sql/tables.h"

static const type *find_member(const field *fields, size_t count, const char *name, type_kind kind)
{
    name_search found = names_search(NAMED(fields, count), name);
    return found.matches && fields[found.index].type.kind == kind ? &fields[found.index].type : NULL;
}

static const type *find_after(const field *fields, size_t count)
{
    return find_member(fields, count, "op", TYPE_STRING) ? find_member(fields, count, "after", TYPE_ROW) : NULL;
}

/* The remedy is shown as it is, so it repeats only options that cannot be secrets. */
static bool is_public(const char *name)
{
    static const char *const starts[] = {"connector",
                                         "topic",
                                         "path",
                                         "scan.",
                                         "properties.bootstrap.servers",
                                         "properties.group.id",
                                         "properties.security.protocol"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncasecmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static void write_options(const catalog_entry *entry, bool has_payload, buf *out)
{
    const table_definition *d = &entry->definition;
    bool has_others = false, is_avro = strcasestr(table_format(entry->table), "avro") != NULL;
    for (size_t i = 0; i < d->option_count; i++) {
        const option *o = &d->options[i];
        if (!is_public(o->name) || strchr(o->value, '@')) {
            has_others |= strcasecmp(o->name, "format") != 0 && strcasecmp(o->name, "value.format") != 0;
            continue;
        }
        buf_add_text(out, "  ");
        text_write_literal(slice_of(o->name), '\'', out);
        buf_add_text(out, " = ");
        text_write_literal(slice_of(o->value), '\'', out);
        buf_add_text(out, ",\n");
    }
    if (has_payload)
        buf_add_text(out, "  'debezium-json.schema-include' = 'true',\n");
    buf_printf(out, "  'format' = '%s'\n);", is_avro ? "debezium-avro-confluent" : "debezium-json");
    if (has_others)
        buf_add_text(out, "\nCopy the other options over, with the new format's name as the prefix of its own.");
}

static void write_declaration(const catalog_entry *entry, const type *row, bool has_payload, buf *out)
{
    buf_add_text(out, "Declare the row itself, check the key, and select its columns directly:\nCREATE TABLE ");
    text_write_literal(slice_of(entry->name), '`', out);
    buf_add_text(out, " (\n");
    for (size_t i = 0; i < row->field_count; i++) {
        buf_add_text(out, "  ");
        text_write_literal(slice_of(row->fields[i].name), '`', out);
        buf_add_char(out, ' ');
        type_write(&row->fields[i].type, out);
        buf_add_text(out, ",\n");
    }
    buf_add_text(out, "  PRIMARY KEY (");
    text_write_literal(slice_of(row->fields[names_search(NAMED(row->fields, row->field_count), "id").index].name), '`',
                       out);
    buf_add_text(out, ") NOT ENFORCED\n) WITH (\n");
    write_options(entry, has_payload, out);
}

bool envelope_check(catalog *c, const catalog_entry *entry)
{
    const table *t = entry->table;
    const type *payload = find_member(t->schema.fields, t->schema.field_count, "payload", TYPE_ROW);
    const type *row = find_after(t->schema.fields, t->schema.field_count);
    bool has_payload = !row && payload;
    if (has_payload)
        row = find_after(payload->fields, payload->field_count);
    /* With a key of its own, it is a table that happens to have such columns, as an audit log does. */
    if (!row || entry->definition.key.count)
        return true;
    if (t->is_source && !t->stored && !t->changelog) {
        log_info("%s is read as plain records; with the format 'debezium-json' it would be the table that they change",
                 entry->name);
        return true;
    }
    buf remedy = {0};
    write_declaration(entry, row, has_payload, &remedy);
    error_set(c->err, ERR_USAGE, entry->at, buf_text(&remedy),
              "\"%s\" declares Debezium's envelope, so its updates and deletes would be taken for new rows",
              entry->name);
    buf_free(&remedy);
    return false;
}
