/* cdc/datum.c: plain readings of a record's values. */
#include "cdc/datum.h"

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
