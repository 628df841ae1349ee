/* base/search.h: finding the first of a few bytes, as strcspn does for text with a terminator. */
#pragma once
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/base.h"

/* A smaller set repeats one of its bytes. */
typedef struct {
    char bytes[5];
} byte_set;

/* The index of the first byte that is in the set, or the length. */
static inline size_t search_any(slice text, byte_set set)
{
    size_t at = 0;
#ifdef __SSE2__
    while (text.len >= 16 && at < text.len) {
        at = SMALLER(at, text.len - 16); /* The last load overlaps the one before. */
        __m128i bytes = _mm_loadu_si128((const void *)(text.ptr + at)), found = _mm_setzero_si128();
#pragma GCC unroll 5
        for (size_t i = 0; i < sizeof set.bytes; i++)
            found = _mm_or_si128(found, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(set.bytes[i])));
        unsigned mask = (unsigned)_mm_movemask_epi8(found);
        if (mask)
            return at + (size_t)__builtin_ctz(mask);
        at += 16;
    }
#endif
    for (; at < text.len; at++) {
        bool found = false;
#pragma GCC unroll 5
        for (size_t i = 0; i < sizeof set.bytes; i++)
            found |= text.ptr[at] == set.bytes[i];
        if (found)
            break;
    }
    return at;
}
