/* base/row.h: the compact form of a row, in memory, in the state and in the outbox. Part of the state format.
 *
 * A row is its fields one after another; fields past its end are NULL. Equal rows have equal bytes.
 *
 *   00                 NULL
 *   01                 unavailable
 *   02+n  n bytes      integer, zigzag, little-endian, n = 0..16
 *   13    8 bytes      double
 *   14    u32, bytes   long string
 *   20+n  n bytes      string, n = 0..223
 *
 * The readers trust their input: check bytes from outside with row_is_valid first. */
#pragma once
#include "base/buf.h"
#include "base/value.h"

enum { FIELD_NULL, FIELD_UNAVAILABLE, FIELD_INT, FIELD_FLOAT = 0x13, FIELD_LONG, FIELD_SHORT = 0x20 };

void row_add(buf *row, const value *v);
void row_add_int(buf *row, wide i);
void row_add_bytes(buf *row, slice s);

/* Takes the first field off `rest`, still encoded: buf_add appends it to another row. */
static inline slice row_next_field(slice *rest)
{
    if (rest->len == 0)
        return (slice){"", 1}; /* The terminator is FIELD_NULL. */
    size_t head = (uint8_t)rest->ptr[0], size = 1;
    if (head >= FIELD_SHORT) {
        size += head - FIELD_SHORT;
    } else if (head == FIELD_LONG) {
        uint32_t len;
        memcpy(&len, rest->ptr + 1, sizeof len);
        size += sizeof len + len;
    } else if (head >= FIELD_INT) {
        size += head == FIELD_FLOAT ? sizeof(double) : head - FIELD_INT;
    }
    slice taken = {rest->ptr, size};
    *rest = slice_from(*rest, size);
    return taken;
}

value row_decode_rare_field(slice encoded);

static inline value row_decode_field(slice encoded)
{
    size_t head = (uint8_t)encoded.ptr[0];
    if (head >= FIELD_SHORT)
        return value_bytes(slice_from(encoded, 1));
    if (head - FIELD_INT > sizeof(uint64_t))
        return row_decode_rare_field(encoded);
    uint64_t zigzag = load_short(encoded.ptr + 1, head - FIELD_INT);
    return value_int((int64_t)((zigzag >> 1) ^ -(zigzag & 1)));
}

/* Takes the first value off `rest`. Strings point into the row. */
static inline value row_next(slice *rest)
{
    return row_decode_field(row_next_field(rest));
}

/* Bytes that may be absent, such as a row within a row, as a string or NULL. */
static inline void row_add_optional(buf *row, slice s)
{
    if (s.ptr)
        row_add_bytes(row, s);
    else
        buf_add_char(row, FIELD_NULL);
}

static inline slice row_next_optional(slice *rest)
{
    value v = row_next(rest);
    return v.tag == VALUE_BYTES ? v.s : NO_SLICE;
}

/* An absent row is all NULL. */
static inline slice row_get_field(slice row, size_t column)
{
    while (column--)
        row_next_field(&row);
    return row_next_field(&row);
}

static inline value row_get(slice row, size_t column)
{
    return row_decode_field(row_get_field(row, column));
}

/* Reads a row's columns in any order, in one pass where they ascend. */
typedef struct {
    slice row, rest;
    size_t next;
} row_reader;

static inline row_reader row_reader_of(slice row)
{
    return (row_reader){row, row, 0};
}

static inline slice row_seek_field(row_reader *r, size_t column)
{
    if (column < r->next)
        *r = row_reader_of(r->row);
    for (; r->next < column; r->next++)
        row_next_field(&r->rest);
    r->next++;
    return row_next_field(&r->rest);
}

static inline value row_seek(row_reader *r, size_t column)
{
    return row_decode_field(row_seek_field(r, column));
}

bool row_is_valid(slice row);
