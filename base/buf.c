/* base/buf.c: the slow paths of the byte buffer. */
#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void buf_grow(buf *b, size_t extra)
{
    b->cap = LARGER(b->len + extra + 1, LARGER(b->cap * 2, 128));
    b->ptr = must_realloc(b->ptr, b->cap);
}

void buf_printf(buf *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t len = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(buf_reserve(b, len), len + 1, format, args);
    va_end(args);
    b->len += len;
}

const char *buf_text(buf *b)
{
    *buf_reserve(b, 1) = '\0';
    return b->ptr;
}

void buf_free(buf *b)
{
    free(b->ptr);
    *b = (buf){0};
}
