/* cdc/infer.c: reading sample records with selections that take in every member. */
#include "cdc/infer.h"

#include <stdlib.h>

#include "cdc/codec.h"
#include "cdc/evidence.h"
#include "cdc/placeholder.h"

#define COLUMNS_MAX 4096
#define TABLE_IDENTIFIER "__dbz__physicalTableIdentifier"

/* Readers of one family of formats. */
typedef struct {
    option items[2];
    options options;
    table_formats formats;
    slot key, value;
    slot *before, *after;
    reader *key_reader, *value_reader;
} sampler;

struct inference {
    arena arena, scratch;
    const char *registry_url;
    const registry_client *client;
    sampler json, avro;
    placeholder placeholder;
    slice *names;
    evidence **columns;
    size_t name_count, column_count;
    const char **key;
    size_t key_count;
    bool saw_avro, saw_json_key, saw_envelope;
    const char *problem;
};

static void select_everything(slot *s, arena *a)
{
    s->wire = &unknown_wire;
    s->inner = selection_new(COLUMNS_MAX, a);
    s->inner->grows = true;
}

static bool open_sampler(inference *n, sampler *s, const char *format_name, errinfo *err)
{
    if (s->key_reader)
        return true;
    s->items[0] = (option){.name = "format", .value = format_name};
    s->items[1] = (option){.name = "avro-confluent.url", .value = n->registry_url};
    s->options = (options){.arena = &n->arena, .items = s->items, .count = s == &n->avro ? 2 : 1};
    if (!formats_open(&s->options, CARRIER_KAFKA, n->client, &s->formats, err))
        return false;
    select_everything(&s->key, &n->arena);
    select_everything(&s->value, &n->arena);
    select_everything(s->before = selection_add(s->value.inner, "before", NULL), &n->arena);
    select_everything(s->after = selection_add(s->value.inner, "after", NULL), &n->arena);
    const codec *c = s->formats.value.codec;
    return (s->value_reader = c->reader_new(&s->formats.value, &s->value, err)) &&
           (s->key_reader = c->reader_new(&s->formats.key, &s->key, err));
}

static void close_sampler(sampler *s)
{
    if (s->key_reader)
        s->key_reader->free(s->key_reader);
    if (s->value_reader)
        s->value_reader->free(s->value_reader);
    formats_close(&s->formats);
}

inference *inference_new(const char *registry_url, const registry_client *client)
{
    inference *n = must_calloc(1, sizeof *n);
    n->registry_url = registry_url ? arena_text(&n->arena, slice_of(registry_url)) : NULL;
    n->client = client;
    placeholder_init(&n->placeholder, DEFAULT_PLACEHOLDER, &n->arena);
    return n;
}

void inference_free(inference *n)
{
    if (!n)
        return;
    close_sampler(&n->json);
    close_sampler(&n->avro);
    arena_free(&n->arena);
    arena_free(&n->scratch);
    free(n);
}

/* NULL on failure. No JSON text starts with the zero byte that Confluent's framing does. */
static sampler *sampler_for(inference *n, slice bytes, errinfo *err)
{
    if (bytes.ptr[0] != 0)
        return open_sampler(n, &n->json, "json", err) ? &n->json : NULL;
    if (!n->registry_url) {
        error_set(err, ERR_INPUT, (place){0}, "",
                  "the records look like Avro, which needs a schema registry's address");
        return NULL;
    }
    return open_sampler(n, &n->avro, "avro-confluent", err) ? &n->avro : NULL;
}

static bool has_member(const selection *s, const char *name)
{
    const slot *found = selection_find(s, name);
    return found && found->value.kind != DATUM_ABSENT;
}

static bool is_other_event(const selection *s)
{
    return (s->member_count == 1 && has_member(s, "ts_ms")) || has_member(s, "data_collections") ||
           has_member(s, "tableChanges") ||
           (has_member(s, "source") && (has_member(s, "ddl") || (has_member(s, "op") && has_member(s, "message"))));
}

static void add_row(inference *n, const selection *row, int64_t written_ms, bool values_are_real)
{
    size_t next = 0;
    for (const slot *s = row->slots; s != END_OF(row->slots, row->count); s++) {
        if (s->value.kind == DATUM_ABSENT || strcmp(s->name, "__deleted") == 0)
            continue;
        size_t found = name_index(slice_of(s->name), n->names, n->name_count, next);
        if (found == n->name_count || !slice_equal(n->names[found], slice_of(s->name))) {
            found = n->name_count;
            ARENA_PUSH(&n->arena, n->names, n->name_count) = slice_of(s->name);
            ARENA_PUSH(&n->arena, n->columns, n->column_count) = evidence_new(&n->arena);
        }
        bool tells = values_are_real && !placeholder_matches(&n->placeholder, &s->value, &n->scratch);
        evidence_add(n->columns[found], tells ? &s->value : &ABSENT_DATUM, s->wire, written_ms, &n->arena, &n->scratch);
        next = found + 1;
    }
}

static void list_key_names(const slot *key, arena *a, const char ***names, size_t *count)
{
    *names = NULL;
    *count = 0;
    for (size_t i = 0; key->value.kind == DATUM_OBJECT && i < key->inner->count; i++) {
        const slot *s = &key->inner->slots[i];
        if (s->value.kind != DATUM_ABSENT && strcmp(s->name, TABLE_IDENTIFIER) != 0)
            ARENA_PUSH(a, *names, *count) = arena_text(a, slice_of(s->name));
    }
}

static void add_key(inference *n, const record *r)
{
    errinfo ignored; /* A key that cannot be read names no columns. */
    sampler *s = n->key_count == 0 && r->key.len > 0 ? sampler_for(n, r->key, &ignored) : NULL;
    if (s && s->key_reader->read(s->key_reader, r, r->key, &n->scratch, &ignored)) {
        list_key_names(&s->key, &n->arena, &n->key, &n->key_count);
        n->saw_json_key = s == &n->json;
    }
}

static bool add_record(inference *n, const record *r, errinfo *err)
{
    sampler *s = sampler_for(n, r->value, err);
    if (!s || !s->value_reader->read(s->value_reader, r, r->value, &n->scratch, err))
        return false;
    const selection *top = s->value.inner;
    if (s->value.value.kind != DATUM_OBJECT)
        return datum_is_missing(&s->value.value) || fail(err, ERR_INPUT, "", "the record is not an object");
    bool enveloped = has_member(top, "op") && (has_member(top, "before") || has_member(top, "after"));
    const slot *row = !enveloped ? &s->value : s->after->value.kind == DATUM_OBJECT ? s->after : s->before;
    if (row->value.kind != DATUM_OBJECT || (!enveloped && is_other_event(top)))
        return true;
    const slot *deleted = enveloped ? NULL : selection_find(top, "__deleted");
    add_row(n, row->inner, r->timestamp_ms,
            row != s->before && !(deleted && datum_is_string(&deleted->value, SLICE("true"))));
    add_key(n, r);
    n->saw_envelope |= enveloped;
    n->saw_avro |= s == &n->avro;
    return true;
}

void inference_feed(inference *n, const record *r)
{
    errinfo err;
    if (r->value.len > 0 && r->value.len <= RECORD_BYTES_MAX && !add_record(n, r, &err) && !n->problem)
        n->problem = arena_text(&n->arena, slice_of(err.cause));
    arena_reset(&n->scratch);
}

static void choose_options(inference *n, bool base64_decimals, inferred_table *out)
{
    arena *a = &n->arena;
    inferred_option *list = NULL;
    size_t count = 0;
    bool upserts = !n->saw_envelope && out->key_count > 0;
    const char *flat = n->saw_avro ? "avro-confluent" : "json";
    const char *name = n->saw_envelope ? arena_printf(a, "debezium-%s", flat) : flat, *prefix = upserts ? "value." : "";
    const char *key_name = n->saw_json_key ? "json" : "avro-confluent";
    const char *url = n->registry_url && !strchr(n->registry_url, '@') ? n->registry_url : "${SCHEMA_REGISTRY_URL}";
    ARENA_PUSH(a, list, count) = (inferred_option){"connector", upserts ? "upsert-kafka" : "kafka"};
    if (upserts || (out->key_count > 0 && strcmp(key_name, flat) != 0)) {
        ARENA_PUSH(a, list, count) = (inferred_option){"key.format", key_name};
        if (!n->saw_json_key)
            ARENA_PUSH(a, list, count) = (inferred_option){"key.avro-confluent.url", url};
    }
    ARENA_PUSH(a, list, count) = (inferred_option){upserts ? "value.format" : "format", name};
    if (n->saw_avro)
        ARENA_PUSH(a, list, count) = (inferred_option){arena_printf(a, "%s%s.url", prefix, name), url};
    if (base64_decimals)
        ARENA_PUSH(a, list, count) =
            (inferred_option){arena_printf(a, "%s%s.decimal-encoding", prefix, name), "base64"};
    out->options = list;
    out->option_count = count;
}

inferred_table inference_result(inference *n)
{
    inferred_column *columns = ARENA_NEW(&n->arena, inferred_column, n->column_count);
    bool base64_decimals = false;
    for (size_t i = 0; i < n->column_count; i++) {
        verdict v = evidence_judge(n->columns[i], n->names[i].ptr, &n->arena);
        columns[i] = (inferred_column){n->names[i].ptr, v.type, v.note};
        base64_decimals |= v.base64_decimals;
    }
    inferred_table table = {columns, n->column_count, n->key, n->key_count, .problem = n->problem};
    for (size_t i = 0; i < n->key_count; i++)
        if (name_index(slice_of(n->key[i]), n->names, n->name_count, 0) == n->name_count)
            table.key_count = 0;
    choose_options(n, base64_decimals, &table);
    return table;
}

bool infer_key_names(const record *r, options *o, const registry_client *client, arena *a, const char ***names,
                     size_t *count, errinfo *err)
{
    arena scratch = {0};
    sampler s = {0};
    select_everything(&s.key, &scratch);
    bool ok = formats_open(o, CARRIER_KAFKA, client, &s.formats, err) &&
              (s.key_reader = s.formats.key.codec->reader_new(&s.formats.key, &s.key, err));
    if (ok && r->key.len > 0 && !s.key_reader->read(s.key_reader, r, r->key, &scratch, err)) {
        s.key.value = ABSENT_DATUM;
        ok = err->kind == ERR_INPUT;
    }
    list_key_names(&s.key, a, names, count);
    close_sampler(&s);
    arena_free(&scratch);
    return ok;
}
