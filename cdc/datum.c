/* cdc/datum.c: plain readings of a record's values. */
#include "cdc/datum.h"

#include <nettle/base64.h>

/* The value of eight ASCII digits, by joining neighbours three times; false if a byte is no digit. */
static inline bool read_eight_digits(const char *at, uint64_t *out)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word ^= 0x3030303030303030;
    if ((word | (word + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0)
        return false;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    *out = (word * 10000 + (word >> 32)) & 0xFFFFFFFF;
    return true;
}

bool datum_to_int(const datum *d, int64_t *out)
{
    if (d->kind == DATUM_INT)
        *out = d->i;
    if (d->kind != DATUM_NUMBER)
        return d->kind == DATUM_INT;
    bool negative = d->text.ptr[0] == '-';
    const char *at = d->text.ptr + negative, *end = d->text.ptr + d->text.len;
    if (end - at > 19)
        return false;
    uint64_t magnitude = 0, eight;
    for (; end - at >= 8 && read_eight_digits(at, &eight); at += 8)
        magnitude = magnitude * 100000000 + eight;
    for (; at < end; at++) {
        unsigned digit = (unsigned)(*at - '0');
        if (digit > 9)
            return false;
        magnitude = magnitude * 10 + digit;
    }
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return magnitude <= (uint64_t)INT64_MAX + negative;
}

bool datum_equal(const datum *a, const datum *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == DATUM_INT || a->kind == DATUM_FLOAT)
        return a->i == b->i;
    return a->kind < DATUM_NUMBER || a->kind == DATUM_ABSENT || slice_equal(a->text, b->text);
}

bool is_utf8(slice text)
{
    for (;;) {
        size_t plain = json_plain_length(text);
        if (plain == text.len)
            return true;
        text = slice_from(text, plain);
        size_t len = (int8_t)text.ptr[0] >= 0 ? 1 : json_utf8_length(text);
        if (len == 0)
            return false;
        text = slice_from(text, len);
    }
}

bool base64_read(slice text, arena *a, slice *out)
{
    struct base64_decode_ctx context;
    if (memchr(text.ptr, '-', text.len) || memchr(text.ptr, '_', text.len))
        base64url_decode_init(&context);
    else
        base64_decode_init(&context);
    char *bytes = arena_alloc(a, BASE64_DECODE_LENGTH(text.len));
    *out = (slice){bytes, 0};
    return base64_decode_update(&context, &out->len, (uint8_t *)bytes, text.len, text.ptr) &&
           base64_decode_final(&context);
}

void base64_write(slice bytes, buf *out)
{
    base64_encode_raw(buf_extend(out, BASE64_ENCODE_RAW_LENGTH(bytes.len)), bytes.len, (const uint8_t *)bytes.ptr);
}
