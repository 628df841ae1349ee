/* base/row.c: encoding and decoding fields. */
#include "base/row.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied to and from memory as they are");

void row_add_int(buf *row, wide i)
{
    uwide zigzag = ((uwide)i << 1) ^ (uwide)(i < 0 ? -1 : 0);
    size_t size = wide_size(zigzag);
    char *out = buf_reserve(row, 1 + sizeof zigzag);
    out[0] = (char)(FIELD_INT + size);
    memcpy(out + 1, &zigzag, sizeof zigzag);
    row->len += 1 + size;
}

void row_add_bytes(buf *row, slice s)
{
    if (s.len <= UINT8_MAX - FIELD_SHORT) {
        buf_add_char(row, (char)(FIELD_SHORT + s.len));
    } else {
        CHECK(s.len <= UINT32_MAX);
        uint32_t len = (uint32_t)s.len;
        buf_add_char(row, FIELD_LONG);
        buf_add(row, (slice){(const char *)&len, sizeof len});
    }
    buf_add(row, s);
}

void row_add(buf *row, const value *v)
{
    switch (v->tag) {
    case VALUE_NULL:
        buf_add_char(row, FIELD_NULL);
        break;
    case VALUE_UNAVAILABLE:
        buf_add_char(row, FIELD_UNAVAILABLE);
        break;
    case VALUE_INT:
        row_add_int(row, v->i);
        break;
    case VALUE_FLOAT: {
        double f = __builtin_isnan(v->f) ? __builtin_nan("") : v->f;
        buf_add_char(row, FIELD_FLOAT);
        buf_add(row, (slice){(const char *)&f, sizeof f});
        break;
    }
    case VALUE_BYTES:
        row_add_bytes(row, v->s);
        break;
    }
}

value row_decode_rare_field(slice encoded)
{
    uint8_t head = (uint8_t)encoded.ptr[0];
    if (head < FIELD_INT)
        return (value){.tag = head == FIELD_NULL ? VALUE_NULL : VALUE_UNAVAILABLE};
    if (head == FIELD_LONG)
        return value_bytes(slice_from(encoded, 1 + sizeof(uint32_t)));
    if (head == FIELD_FLOAT) {
        double f;
        memcpy(&f, encoded.ptr + 1, sizeof f);
        return value_float(f);
    }
    uwide zigzag = 0;
    for (size_t i = encoded.len - 1; i > 0; i--)
        zigzag = zigzag << 8 | (uint8_t)encoded.ptr[i];
    return value_int((wide)((zigzag >> 1) ^ -(zigzag & 1)));
}

bool row_is_valid(slice row)
{
    while (row.len) {
        uint8_t head = (uint8_t)row.ptr[0];
        if ((head > FIELD_LONG && head < FIELD_SHORT) || (head == FIELD_LONG && row.len < 1 + sizeof(uint32_t)))
            return false;
        size_t left = row.len;
        if (row_next_field(&row).len > left)
            return false;
    }
    return true;
}
