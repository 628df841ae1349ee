/* base/base.h: what every file needs: slices, checks and allocation that cannot fail. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Catches our own bugs, in releases too. Never judges input. */
#define CHECK(condition) (__builtin_expect(!!(condition), 1) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
_Noreturn void check_failed(const char *condition, const char *file, int line);

/* Input sizes are capped, so running out of memory aborts. Release with free(). */
__attribute__((returns_nonnull)) void *must_calloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *must_realloc(void *old, size_t size);
__attribute__((returns_nonnull)) char *must_strdup(const char *text);

/* Borrowed bytes with no terminator. Where absence has a meaning, `ptr` is NULL. */
typedef struct {
    const char *ptr;
    size_t len;
} slice;

#define SLICE(literal) ((slice){"" literal, sizeof(literal) - 1})
#define NO_SLICE ((slice){NULL, 0})
#define SLICE_ARG(s) (int)(s).len, (s).ptr /* For "%.*s". */

static inline slice slice_of(const char *text)
{
    return (slice){text, strlen(text)};
}

static inline slice slice_from(slice s, size_t start)
{
    return (slice){s.ptr + start, s.len - start};
}

static inline bool slice_starts_with(slice s, slice prefix)
{
    return s.len >= prefix.len && (prefix.len == 0 || memcmp(s.ptr, prefix.ptr, prefix.len) == 0);
}

static inline bool slice_equal(slice a, slice b)
{
    return a.len == b.len && slice_starts_with(a, b);
}

/* Loops that visit memory out of order load it this many turns ahead, and what leads to it a multiple of that. */
#define PREFETCH_STEP ((size_t)12)

static inline void prefetch(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile(""); /* Or GCC finds that a function which only prefetches does nothing, and drops its calls. */
}

static inline void prefetch_bytes(slice s)
{
    if (s.len) {
        prefetch(s.ptr);
        prefetch(s.ptr + SMALLER(s.len - 1, 64));
    }
}

/* Byte order. Most slices compared are short keys, for which a loop beats a call to memcmp. */
static inline int slice_compare(slice a, slice b)
{
    size_t shared = SMALLER(a.len, b.len);
    if (shared > 12) {
        int order = memcmp(a.ptr, b.ptr, shared);
        if (order != 0)
            return order;
    } else {
        for (size_t i = 0; i < shared; i++)
            if (a.ptr[i] != b.ptr[i])
                return (uint8_t)a.ptr[i] - (uint8_t)b.ptr[i];
    }
    return (a.len > b.len) - (a.len < b.len);
}
