/* cdc/csv_codec.c: CSV in Flink's dialects. libcsv takes a record apart; finding where one ends is done here, since
 * a file's offsets must fall between records. */
#include <csv.h>
#include <stdlib.h>

#include "cdc/codec.h"
#include "cdc/row_seek.h"

/* Bytes that UTF-8 never has. */
#define NO_CHARACTER '\xFE'
#define HIDDEN_CHARACTER '\xFF' /* Followed by an escaped character with its top bit set, which libcsv passes over. */

typedef struct {
    char delimiter, quote, escape;
    slice element_delimiter, null_literal;
    bool comments;
} dialect;

static bool take_character(const format *f, const char *name, char *out, errinfo *err)
{
    const option *found = options_take(FORMAT_OPTION(f, name));
    if (!found)
        return true;
    json_value spelled; /* Java's escapes, such as \t and \u0001, are JSON's too. */
    slice text = slice_of(found->value);
    if (text.len > 1 && json_parse(slice_of(arena_printf(f->options->arena, "\"%s\"", found->value)), &spelled, err))
        text = json_text(&spelled, f->options->arena);
    if (text.len != 1 || (int8_t)text.ptr[0] < 0 || text.ptr[0] == '\n' || text.ptr[0] == '\r')
        return fail_at(err, found->value_at, "Write one ASCII character, or an escape such as \\t or \\u0001.",
                       "'%s' cannot have this value", found->name);
    *out = text.ptr[0];
    return true;
}

static bool take_dialect(const format *f, dialect *out, errinfo *err)
{
    *out = (dialect){.delimiter = ',', .quote = '"', .escape = NO_CHARACTER};
    bool unquoted = false;
    const char *element_delimiter = ";", *null_literal = NULL;
    options_text(FORMAT_OPTION(f, "array-element-delimiter"), &element_delimiter);
    options_text(FORMAT_OPTION(f, "null-literal"), &null_literal);
    options_no_effect(FORMAT_OPTION(f, "write-bigdecimal-in-scientific-notation"));
    if (!take_character(f, "field-delimiter", &out->delimiter, err) ||
        !take_character(f, "quote-character", &out->quote, err) ||
        !take_character(f, "escape-character", &out->escape, err) ||
        !options_bool(FORMAT_OPTION(f, "disable-quote-character"), &unquoted, err) ||
        !options_bool(FORMAT_OPTION(f, "allow-comments"), &out->comments, err))
        return false;
    out->element_delimiter = slice_of(element_delimiter);
    out->null_literal = null_literal ? slice_of(null_literal) : NO_SLICE;
    if (out->escape == out->quote) /* A doubled quote is always one quote. */
        out->escape = NO_CHARACTER;
    if (unquoted)
        out->quote = NO_CHARACTER;
    if (out->delimiter == out->quote || out->delimiter == out->escape || !*element_delimiter)
        return fail_at(err, f->at, "Give each a character of its own.",
                       "the CSV delimiters, quote and escape clash or are empty");
    return true;
}

static bool check_column(const format *f, const field *column, errinfo *err)
{
    bool fits = column->type.kind != TYPE_MAP;
    for (size_t i = 0; i < column->type.field_count; i++)
        fits = fits && !type_is_nested(&column->type.fields[i].type);
    return fits ||
           fail_at(err, column->at.file ? column->at : f->at, "Use 'json', or declare it as STRING.",
                   "CSV cannot hold column \"%s\": it has no MAP, and only one level of ARRAY or ROW", column->name);
}

static bool is_null_literal(const dialect *d, slice text)
{
    return d->null_literal.ptr && slice_equal(text, d->null_literal);
}

/* The slot of each of a record's fields, or NULL for one that no column wants. */
typedef struct {
    slot **slots;
    slice *names;
    size_t count;
} field_order;

typedef struct {
    reader base;
    dialect dialect;
    struct csv_parser parser;
    slot *root;
    bool in_file;
    arena arena;
    buf file_orders; /* By origin, a field_order * from the file's header, or NULL. */
    field_order declared;
    const field_order *current, *last_header;

    arena *out;
    buf fields, text; /* Slices of the record in hand; and room to work. */
    size_t line_count;
} csv_reader;

/* Follows the quotes up to the first line end outside them, and gives its index, or the length. */
static size_t find_line_end(const dialect *d, slice bytes, bool *in_quotes)
{
    bool quoted = false, may_open = true;
    size_t i = 0;
    for (; i < bytes.len; i++) {
        char c = bytes.ptr[i];
        if (c == d->escape) {
            i++;
            may_open = false;
        } else if (quoted) {
            quoted = c != d->quote;
            may_open = true; /* After a closing quote, another one reopens: the two stand for one. */
        } else if (c == '\n' || c == '\r') {
            break;
        } else {
            quoted = may_open && c == d->quote;
            may_open = c == d->delimiter;
        }
    }
    *in_quotes = quoted;
    return SMALLER(i, bytes.len);
}

/* Comments belong to the record after them, as blank lines do. */
static slice skip_comments(const dialect *d, slice bytes)
{
    for (bool in_comment = false; d->comments && bytes.len > 0; bytes = slice_from(bytes, 1)) {
        bool ends_line = bytes.ptr[0] == '\n' || bytes.ptr[0] == '\r';
        in_comment = !ends_line && (in_comment || bytes.ptr[0] == '#');
        if (!in_comment && !ends_line)
            break;
    }
    return bytes;
}

static size_t csv_split(reader *self, slice bytes)
{
    const dialect *d = &((csv_reader *)self)->dialect;
    slice rest = skip_comments(d, bytes);
    bool in_quotes;
    size_t end = find_line_end(d, rest, &in_quotes);
    if (end == rest.len)
        return 0;
    end += slice_starts_with(slice_from(rest, end), SLICE("\r\n")) ? 2 : 1;
    return (size_t)(rest.ptr - bytes.ptr) + end;
}

static slice hide_escaped(csv_reader *c, slice bytes)
{
    static const char controls[128] = {['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
    c->text.len = 0;
    for (size_t i = 0; i < bytes.len; i++) {
        char next = bytes.ptr[i];
        if (next == c->dialect.escape && i + 1 < bytes.len && (int8_t)(next = bytes.ptr[++i]) >= 0) {
            buf_add_char(&c->text, HIDDEN_CHARACTER);
            next = (char)((controls[(int)next] ? controls[(int)next] : next) | 0x80);
        }
        buf_add_char(&c->text, next);
    }
    return buf_slice(&c->text);
}

static void on_field(void *bytes, size_t len, void *context)
{
    csv_reader *c = context;
    slice text = arena_copy(c->out, (slice){bytes, len});
    if (c->dialect.escape != NO_CHARACTER) {
        char *plain = (char *)text.ptr;
        text.len = 0;
        for (size_t i = 0; i < len; i++)
            plain[text.len++] = plain[i] == HIDDEN_CHARACTER ? (char)(plain[++i] & 0x7F) : plain[i];
    }
    BUF_PUSH(&c->fields, slice) = text;
}

static void on_line(int terminator, void *context)
{
    (void)terminator;
    ((csv_reader *)context)->line_count++;
}

static int is_never_space(unsigned char c)
{
    (void)c;
    return 0;
}

static bool take_apart(csv_reader *c, slice bytes, errinfo *err)
{
    if (!is_utf8(bytes))
        return fail(err, ERR_INPUT, "Convert it, for example with iconv -f WINDOWS-1252 -t UTF-8.",
                    "the text is not UTF-8");
    bool in_quotes = false;
    if (memchr(bytes.ptr, c->dialect.quote, bytes.len))
        find_line_end(&c->dialect, bytes, &in_quotes);
    if (in_quotes)
        return fail(err, ERR_INPUT, "Close it, and write a quote inside a field twice.", "a quote is never closed");
    if (c->dialect.escape != NO_CHARACTER)
        bytes = hide_escaped(c, bytes);
    c->fields.len = c->line_count = 0;
    /* A field grows by this much at a time. Outside its strict mode the parser fails only for want of memory. */
    csv_set_blk_size(&c->parser, bytes.len + 1);
    CHECK(csv_parse(&c->parser, bytes.ptr, bytes.len, on_field, on_line, c) == bytes.len);
    csv_fini(&c->parser, on_field, on_line, c);
    return c->line_count <= 1 ||
           fail(err, ERR_INPUT, "Write one row a record.", "the record holds %zu rows", c->line_count);
}

static slice trimmed(slice text)
{
    while (text.len > 0 && (text.ptr[0] == ' ' || text.ptr[0] == '\t'))
        text = slice_from(text, 1);
    while (text.len > 0 && (text.ptr[text.len - 1] == ' ' || text.ptr[text.len - 1] == '\t'))
        text.len--;
    return text;
}

static field_order *keep_order(csv_reader *c, const slice *names, size_t count)
{
    field_order *order = ARENA_NEW(&c->arena, field_order, 1);
    *order = (field_order){ARENA_NEW(&c->arena, slot *, count), ARENA_NEW(&c->arena, slice, count), count};
    for (size_t i = 0; i < count; i++)
        order->names[i] = arena_copy(&c->arena, names[i]);
    return order;
}

/* A file's first row is a header if it names most of the columns. Files with the same header share one order. */
static const field_order *find_header(csv_reader *c)
{
    size_t count = BUF_COUNT(&c->fields, slice), named = 0;
    slice *names = ARENA_NEW(c->out, slice, count);
    bool as_before = c->last_header && c->last_header->count == count;
    for (size_t i = 0; i < count; i++) {
        names[i] = trimmed(BUF_ITEMS(&c->fields, slice)[i]);
        as_before = as_before && slice_equal(names[i], c->last_header->names[i]);
    }
    for (size_t i = 0; i < c->declared.count; i++)
        named += name_index(c->declared.names[i], names, count, i) < count;
    if (2 * named <= c->declared.count && (named < 2 || named < count))
        return NULL;
    return c->last_header = as_before ? c->last_header : keep_order(c, names, count);
}

static const field_order **order_of_file(csv_reader *c, uint32_t origin)
{
    while (BUF_COUNT(&c->file_orders, const field_order *) <= origin)
        BUF_PUSH(&c->file_orders, const field_order *) = NULL;
    return &BUF_ITEMS(&c->file_orders, const field_order *)[origin];
}

/* Not until the first record is it known which columns the path supplies. */
static void list_declared(csv_reader *c)
{
    const selection *s = c->root->inner;
    c->declared = (field_order){ARENA_NEW(&c->arena, slot *, s->count), ARENA_NEW(&c->arena, slice, s->count), 0};
    for (size_t i = 0; i < s->count; i++)
        if (s->slots[i].column)
            c->declared.names[c->declared.count++] = slice_of(s->slots[i].name);
}

static datum read_scalar(const dialect *d, slice text, const type *t)
{
    slice plain = t->kind == TYPE_STRING ? text : trimmed(text);
    bool empty_is_null = t->kind != TYPE_STRING && t->kind != TYPE_BYTES;
    return is_null_literal(d, plain) || (plain.len == 0 && empty_is_null) ? (datum){.kind = DATUM_NULL}
                                                                          : datum_of_string(plain);
}

/* An ARRAY or ROW is its items with a delimiter between them. It is handed on as JSON, like any nested value. */
static bool read_nested(csv_reader *c, slice text, const field *column, datum *out, errinfo *err)
{
    const type *t = &column->type;
    bool is_row = t->kind == TYPE_ROW;
    slice delimiter = c->dialect.element_delimiter;
    if (is_null_literal(&c->dialect, text) || (text.len == 0 && is_row)) {
        *out = (datum){.kind = DATUM_NULL};
        return true;
    }
    c->text.len = 0;
    buf_add_char(&c->text, is_row ? '{' : '[');
    size_t count = 0;
    for (bool more = text.len > 0; more && (!is_row || count < t->field_count + 1); count++) {
        const char *end = memmem(text.ptr, text.len, delimiter.ptr, delimiter.len);
        const field *f = &t->fields[is_row ? SMALLER(count, t->field_count - 1) : 0];
        datum item = read_scalar(&c->dialect, (slice){text.ptr, end ? (size_t)(end - text.ptr) : text.len}, &f->type);
        if (count > 0)
            buf_add_char(&c->text, ',');
        if (is_row) {
            json_write_string(slice_of(f->name), &c->text);
            buf_add_char(&c->text, ':');
        }
        value v = item.kind == DATUM_NULL ? NULL_VALUE : value_bytes(item.text);
        json_write_value(&(type){.kind = TYPE_STRING}, &v, TEXT_SQL, &c->text);
        if ((more = end != NULL))
            text = slice_from(text, (size_t)(end - text.ptr) + delimiter.len);
    }
    buf_add_char(&c->text, is_row ? '}' : ']');
    *out = (datum){.kind = is_row ? DATUM_OBJECT : DATUM_ARRAY, .text = arena_copy(c->out, buf_slice(&c->text))};
    return !is_row || count == t->field_count ||
           fail(err, ERR_INPUT, "Check 'csv.array-element-delimiter'.", "column \"%s\" does not have %zu items",
                column->name, t->field_count);
}

static bool fill_slots(csv_reader *c, const field_order *order, errinfo *err)
{
    size_t count = BUF_COUNT(&c->fields, slice);
    if (count != order->count)
        return fail(err, ERR_INPUT, "Declare every field in order, and check 'csv.field-delimiter' and the quotes.",
                    "the row has %zu field%s, and the %s has %zu", count, count == 1 ? "" : "s",
                    order == &c->declared ? "table" : "header", order->count);
    if (order != c->current)
        selection_match(c->root->inner, order->names, order->count, order->slots);
    c->current = order;
    for (size_t i = 0; i < count; i++) {
        slot *s = order->slots[i];
        slice text = BUF_ITEMS(&c->fields, slice)[i];
        if (!s || !s->column)
            continue;
        if (!type_is_nested(&s->column->type))
            s->value = read_scalar(&c->dialect, text, &s->column->type);
        else if (!read_nested(c, text, s->column, &s->value, err))
            return false;
    }
    c->root->value = (datum){.kind = DATUM_OBJECT};
    return true;
}

static bool csv_read(reader *self, const record *r, slice bytes, arena *a, errinfo *err)
{
    csv_reader *c = (csv_reader *)self;
    c->out = a;
    c->root->value = ABSENT_DATUM;
    if (!c->declared.names)
        list_declared(c);
    bytes = skip_comments(&c->dialect, bytes);
    if (!take_apart(c, bytes, err))
        return false;
    if (c->fields.len == 0 || (c->declared.count > 1 && BUF_COUNT(&c->fields, slice) == 1 && trimmed(bytes).len == 0))
        return true;
    const field_order *order = NULL;
    if (c->in_file && r->offset == 0 && (*order_of_file(c, r->origin) = find_header(c)))
        return true;
    if (c->in_file)
        order = *order_of_file(c, r->origin);
    return fill_slots(c, order ? order : &c->declared, err);
}

static void csv_reader_free(reader *self)
{
    csv_reader *c = (csv_reader *)self;
    csv_free(&c->parser);
    arena_free(&c->arena);
    buf_free(&c->file_orders);
    buf_free(&c->fields);
    buf_free(&c->text);
    free(c);
}

static reader *open_reader(const format *f, slot *root, errinfo *err)
{
    static const wire_type text = {.kind = WIRE_STRING};
    static const wire_type *text_items[] = {&text};
    static const wire_type array_of_text = {.kind = WIRE_ARRAY, .fields = text_items, .field_count = 1};
    dialect d;
    if (!take_dialect(f, &d, err))
        return NULL;
    for (slot *s = root->inner->slots; s < root->inner->slots + root->inner->count; s++) {
        if (s->column && !check_column(f, s->column, err))
            return NULL;
        s->wire = s->column && s->column->type.kind == TYPE_ARRAY ? &array_of_text : &text;
    }
    csv_reader *c = must_calloc(1, sizeof *c);
    *c = (csv_reader){{.read = csv_read, .split = csv_split, .free = csv_reader_free},
                      d,
                      .root = root,
                      .in_file = f->via == CARRIER_FILE};
    CHECK(csv_init(&c->parser, 0) == 0);
    csv_set_delim(&c->parser, (unsigned char)d.delimiter);
    csv_set_quote(&c->parser, (unsigned char)d.quote);
    csv_set_space_func(&c->parser, is_never_space);
    return &c->base;
}

typedef struct {
    writer base;
    dialect dialect;
    const write_plan *plan;
    bool special[256]; /* The bytes that make a field need quotes. */
    buf text;
} csv_writer;

static bool write_items(csv_writer *w, const type *t, slice rest, errinfo *err)
{
    slice delimiter = w->dialect.element_delimiter;
    for (size_t i = 0; t->kind == TYPE_ROW ? i < t->field_count : rest.len > 0; i++) {
        if (i > 0)
            buf_add(&w->text, delimiter);
        size_t start = w->text.len;
        value item = row_next(&rest);
        if (item.tag == VALUE_NULL)
            buf_add(&w->text, w->dialect.null_literal);
        else
            text_write(&t->fields[t->kind == TYPE_ROW ? i : 0].type, &item, TEXT_SQL, &w->text);
        if (memmem(buf_slice(&w->text).ptr + start, w->text.len - start, delimiter.ptr, delimiter.len))
            return fail(err, ERR_INPUT, "Choose another 'csv.array-element-delimiter', or use 'json'.",
                        "an item holds the delimiter \"%s\", and would read back as two", delimiter.ptr);
    }
    return true;
}

static bool needs_quotes(const csv_writer *w, slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (w->special[(uint8_t)text.ptr[i]])
            return true;
    return text.len > 0 && (text.ptr[0] == '#' || text.ptr[0] == ' ' || text.ptr[text.len - 1] == ' ');
}

static void write_escaped(const csv_writer *w, slice text, buf *out)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        bool quoted = w->dialect.quote != NO_CHARACTER;
        if (quoted ? c == w->dialect.escape : w->special[(uint8_t)c])
            buf_add_char(out, w->dialect.escape);
        else if (c == w->dialect.quote)
            buf_add_char(out, c);
        buf_add_char(out, quoted ? c : c == '\n' ? 'n' : c == '\r' ? 'r' : c);
    }
}

static bool write_field(const csv_writer *w, slice text, buf *out, errinfo *err)
{
    const dialect *d = &w->dialect;
    if (!needs_quotes(w, text)) {
        buf_add(out, text);
    } else if (d->quote != NO_CHARACTER) {
        buf_add_char(out, d->quote);
        write_escaped(w, text, out);
        buf_add_char(out, d->quote);
    } else {
        size_t start = out->len;
        write_escaped(w, text, out);
        if (d->escape == NO_CHARACTER && out->len - start > text.len)
            return fail(err, ERR_INPUT, "Remove 'csv.disable-quote-character', or set 'csv.escape-character'.",
                        "the value holds the delimiter or a line end, and cannot be written without quotes");
    }
    return true;
}

static bool write_value(csv_writer *w, const type *t, const value *v, buf *out, errinfo *err)
{
    if (v->tag == VALUE_NULL) {
        buf_add(out, w->dialect.null_literal);
        return true;
    }
    if (t->kind == TYPE_STRING)
        return write_field(w, v->s, out, err);
    w->text.len = 0;
    if (!type_is_nested(t))
        text_write(t, v, TEXT_SQL, &w->text);
    else if (!write_items(w, t, v->s, err))
        return false;
    return write_field(w, buf_slice(&w->text), out, err);
}

static bool csv_write_row(writer *self, const payload *p, buf *out, errinfo *err)
{
    csv_writer *w = (csv_writer *)self;
    slice rest = p->after;
    size_t next = 0, start = out->len;
    for (size_t i = 0; i < w->plan->count; i++) {
        const field *f = &w->plan->record.fields[i];
        value v = row_seek(p->after, &rest, &next, w->plan->columns[i]);
        if (i > 0)
            buf_add_char(out, w->dialect.delimiter);
        if (!write_value(w, &f->type, &v, out, err))
            return fail_within(err, "column \"%s\"", f->name);
    }
    if (out->len == start && w->dialect.quote != NO_CHARACTER) /* An empty line would be no row. */
        buf_add(out, (slice){(char[]){w->dialect.quote, w->dialect.quote}, 2});
    return true;
}

static void csv_writer_free(writer *self)
{
    buf_free(&((csv_writer *)self)->text);
    free(self);
}

static writer *open_writer(const format *f, const write_plan *plan, errinfo *err)
{
    dialect d;
    if (!take_dialect(f, &d, err))
        return NULL;
    for (size_t i = 0; i < plan->count; i++)
        if (!check_column(f, &plan->record.fields[i], err))
            return NULL;
    csv_writer *w = must_calloc(1, sizeof *w);
    *w = (csv_writer){{.write = csv_write_row, .free = csv_writer_free}, d, .plan = plan};
    const char special[] = {d.delimiter, d.quote, d.escape, '\n', '\r'};
    for (size_t i = 0; i < COUNT_OF(special); i++)
        w->special[(uint8_t)special[i]] = true;
    return &w->base;
}

const codec csv_codec = {open_reader, open_writer, .key_format = "json", .text = true, .fits_lines = true};
