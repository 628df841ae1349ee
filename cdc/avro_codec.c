/* cdc/avro_codec.c: Avro, plain or in Confluent's framing:
 *
 *   00   schema id, 4 bytes, big-endian   the datum */
#include <arpa/inet.h>
#include <stdlib.h>

#include "base/row.h"
#include "cdc/avro.h"

#define FRAME_BYTES 5
#define KEPT_SCHEMAS_MAX 256 /* Past that all are dropped, and fetched again as they are needed. */

typedef struct {
    const option *schema, *subject;
    bool legacy_timestamps;
} avro_settings;

/* A table may be both read and written, so each side accepts the other's options. */
static bool take_settings(const format *f, avro_settings *out, errinfo *err)
{
    static const char *const encodings[] = {"binary", NULL};
    *out = (avro_settings){.schema = options_take(FORMAT_OPTION(f, "schema")), .legacy_timestamps = true};
    if (f->registry) {
        const option *old_name = options_take(FORMAT_OPTION(f, "schema-registry.subject"));
        const option *subject = options_take(FORMAT_OPTION(f, "subject"));
        out->subject = subject ? subject : old_name;
    }
    int encoding = 0;
    return options_choice(FORMAT_OPTION(f, "encoding"), encodings, &encoding, err) &&
           options_bool(FORMAT_OPTION(f, "timestamp_mapping.legacy"), &out->legacy_timestamps, err);
}

/* The job's own schema, or else the one derived from `row`. Its text goes to `json`. NULL on failure. */
static const avro_type *choose_schema(const format *f, const avro_settings *settings, const type *row,
                                      const char *topic, buf *json, arena *a, errinfo *err)
{
    if (settings->schema)
        buf_add_text(json, settings->schema->value);
    else if (!avro_schema_write(f, row, topic, settings->legacy_timestamps, json, err))
        return NULL;
    const avro_type *parsed = avro_schema_parse(buf_slice(json), a, err);
    if (!parsed) {
        err->kind = ERR_USAGE;
        err->at = settings->schema ? settings->schema->value_at : f->at;
    }
    return parsed;
}

typedef struct {
    int32_t id;
    slice text;
    const avro_type *type;
} known_schema;

typedef struct {
    reader base;
    const format *format;
    slot *root;
    arena schemas, readings;
    known_schema *known;
    size_t known_count;
    int32_t id;                  /* That `reading` is for. */
    const avro_reading *reading; /* Or NULL. */
    buf scratch;
} avro_reader;

static const known_schema *find_schema(avro_reader *r, int32_t id, errinfo *err)
{
    for (size_t i = 0; i < r->known_count; i++)
        if (r->known[i].id == id)
            return &r->known[i];
    if (r->known_count == KEPT_SCHEMAS_MAX) {
        arena_reset(&r->schemas);
        r->known = NULL;
        r->known_count = 0;
    }
    r->scratch.len = 0;
    if (!r->format->client->fetch(r->format->registry, id, &r->scratch, err))
        return NULL;
    const avro_type *parsed = avro_schema_parse(buf_slice(&r->scratch), &r->schemas, err);
    if (!parsed) {
        error_locate(err, "schema %d", id);
        return NULL;
    }
    ARENA_PUSH(&r->schemas, r->known, r->known_count) =
        (known_schema){id, arena_copy(&r->schemas, buf_slice(&r->scratch)), parsed};
    return &r->known[r->known_count - 1];
}

static bool read_frame(avro_reader *r, slice *bytes, errinfo *err)
{
    if (bytes->len < FRAME_BYTES || bytes->ptr[0] != 0)
        return fail(err, ERR_INPUT,
                    "Check the topic's format. The schema's id must be in the record, not in a header: for Apicurio, "
                    "set as-confluent=true and headers.enabled=false.",
                    "the record does not start with a zero byte and a schema id%s",
                    bytes->len && bytes->ptr[0] == '{' ? ", and looks like JSON" : "");
    uint32_t big_endian;
    memcpy(&big_endian, bytes->ptr + 1, sizeof big_endian);
    *bytes = slice_from(*bytes, FRAME_BYTES);
    int32_t id = (int32_t)ntohl(big_endian);
    if (r->reading && id == r->id)
        return true;
    r->reading = NULL;
    r->base.schema_text = NO_SLICE;
    slot_set_wire(r->root, &unknown_wire);
    const known_schema *found = find_schema(r, id, err);
    if (!found)
        return false;
    arena_reset(&r->readings);
    r->reading = avro_reading_new(found->type, r->root, &r->readings);
    r->id = id;
    r->base.schema_text = found->text;
    return true;
}

static bool avro_reader_read(reader *self, const record *from, slice bytes, arena *a, errinfo *err)
{
    (void)from;
    avro_reader *r = (avro_reader *)self;
    return (!r->format->registry || read_frame(r, &bytes, err)) && avro_read(r->reading, bytes, &r->scratch, a, err);
}

static void avro_reader_free(reader *self)
{
    avro_reader *r = (avro_reader *)self;
    arena_free(&r->schemas);
    arena_free(&r->readings);
    buf_free(&r->scratch);
    free(r);
}

static type row_of_columns(const selection *s, arena *a)
{
    field *fields = ARENA_NEW(a, field, s->count);
    type row = {.kind = TYPE_ROW, .fields = fields};
    for (size_t i = 0; i < s->count; i++) {
        if (s->slots[i].column) {
            fields[row.field_count] = *s->slots[i].column;
            fields[row.field_count].not_null |= s->slots[i].in_key;
            fields[row.field_count++].name = s->slots[i].name;
        }
    }
    return row;
}

static reader *open_reader(const format *f, slot *root, errinfo *err)
{
    avro_settings settings;
    if (!take_settings(f, &settings, err))
        return NULL;
    avro_reader *r = must_calloc(1, sizeof *r);
    *r = (avro_reader){{.read = avro_reader_read, .free = avro_reader_free}, f, .root = root};
    if (f->registry) /* Each record names the schema that it was written by. */
        return &r->base;
    type row = row_of_columns(root->inner, &r->schemas);
    const avro_type *fixed = choose_schema(f, &settings, &row, NULL, &r->scratch, &r->schemas, err);
    if (fixed) {
        r->reading = avro_reading_new(fixed, root, &r->readings);
        return &r->base;
    }
    avro_reader_free(&r->base);
    return NULL;
}

typedef struct {
    writer base;
    const format *format;
    arena arena;
    const avro_writing *writing;
    const char *subject;
    buf schema_json, frame, envelope;
} avro_writer;

static bool publish_schema(avro_writer *w, errinfo *err)
{
    int32_t id;
    if (!w->format->client->publish(w->format->registry, w->subject, buf_slice(&w->schema_json), &id, err))
        return false;
    uint32_t big_endian = htonl((uint32_t)id);
    buf_add_char(&w->frame, 0);
    buf_add(&w->frame, (slice){(const char *)&big_endian, sizeof big_endian});
    return true;
}

static slice envelope_row(avro_writer *w, const payload *p)
{
    const value parts[ENVELOPE_STAMP] = {
        [ENVELOPE_BEFORE] = p->before.ptr ? value_bytes(p->before) : NULL_VALUE,
        [ENVELOPE_AFTER] = p->after.ptr ? value_bytes(p->after) : NULL_VALUE,
        [ENVELOPE_OP] = value_bytes((slice){&p->op, 1}),
    };
    w->envelope.len = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        row_add(&w->envelope, &parts[i]);
    buf_add(&w->envelope, p->stamp);
    return buf_slice(&w->envelope);
}

static bool avro_writer_write(writer *self, const payload *p, buf *out, errinfo *err)
{
    avro_writer *w = (avro_writer *)self;
    if (w->format->registry && w->frame.len == 0 && !publish_schema(w, err))
        return false;
    buf_add(out, buf_slice(&w->frame));
    return avro_write(w->writing, w->format->envelope ? envelope_row(w, p) : p->after, out, err);
}

static void avro_writer_free(writer *self)
{
    avro_writer *w = (avro_writer *)self;
    arena_free(&w->arena);
    buf_free(&w->schema_json);
    buf_free(&w->frame);
    buf_free(&w->envelope);
    free(w);
}

static writer *open_writer(const format *f, const write_plan *plan, errinfo *err)
{
    avro_settings settings;
    if (!take_settings(f, &settings, err))
        return NULL;
    avro_writer *w = must_calloc(1, sizeof *w);
    *w = (avro_writer){{.write = avro_writer_write, .free = avro_writer_free}, .format = f};
    w->subject = settings.subject ? settings.subject->value
                                  : arena_printf(&w->arena, "%s-%s", plan->topic, f->of_value ? "key" : "value");
    const avro_type *target = choose_schema(f, &settings, &plan->record, plan->topic, &w->schema_json, &w->arena, err);
    if (target && (w->writing = avro_writing_new(target, plan, f->envelope, &w->arena, err)))
        return &w->base;
    if (target)
        err->at = settings.schema ? settings.schema->value_at : f->at;
    avro_writer_free(&w->base);
    return NULL;
}

const codec avro_codec = {open_reader, open_writer, .key_format = "avro"};
const codec confluent_avro_codec = {open_reader, open_writer, .key_format = "avro-confluent", .needs_registry = true};
