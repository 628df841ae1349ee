/* base/radix.h: bytes as base64 or hexadecimal text, and back. What is read is allocated in `a`. */
#pragma once
#include "base/arena.h"
#include "base/buf.h"

void base64_write(slice bytes, buf *out);

/* The text must have its padding. The second also takes the alphabet for URLs. */
MUST_USE bool base64_read(slice text, arena *a, slice *out);
MUST_USE bool base64_read_either(slice text, arena *a, slice *out);

slice hex_of(slice bytes, arena *a); /* In small letters. */
MUST_USE bool hex_read(slice text, arena *a, slice *out);
