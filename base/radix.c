/* base/radix.c: base64 and hexadecimal, through Nettle. */
#include "base/radix.h"

#include <nettle/base16.h>
#include <nettle/base64.h>

void base64_write(slice bytes, buf *out)
{
    base64_encode_raw(buf_extend(out, BASE64_ENCODE_RAW_LENGTH(bytes.len)), bytes.len, (const uint8_t *)bytes.ptr);
}

static bool read_in_alphabet(void (*init)(struct base64_decode_ctx *), slice text, arena *a, slice *out)
{
    struct base64_decode_ctx context;
    init(&context);
    char *bytes = arena_alloc(a, BASE64_DECODE_LENGTH(text.len));
    *out = (slice){bytes, 0};
    return base64_decode_update(&context, &out->len, (uint8_t *)bytes, text.len, text.ptr) &&
           base64_decode_final(&context);
}

bool base64_read(slice text, arena *a, slice *out)
{
    return read_in_alphabet(base64_decode_init, text, a, out);
}

bool base64_read_either(slice text, arena *a, slice *out)
{
    bool for_urls = memchr(text.ptr, '-', text.len) || memchr(text.ptr, '_', text.len);
    return read_in_alphabet(for_urls ? base64url_decode_init : base64_decode_init, text, a, out);
}

slice hex_of(slice bytes, arena *a)
{
    char *text = arena_alloc(a, BASE16_ENCODE_LENGTH(bytes.len));
    base16_encode_update(text, bytes.len, (const uint8_t *)bytes.ptr);
    return (slice){text, BASE16_ENCODE_LENGTH(bytes.len)};
}

bool hex_read(slice text, arena *a, slice *out)
{
    struct base16_decode_ctx context;
    base16_decode_init(&context);
    char *bytes = arena_alloc(a, BASE16_DECODE_LENGTH(text.len));
    *out = (slice){bytes, 0};
    return base16_decode_update(&context, &out->len, (uint8_t *)bytes, text.len, text.ptr) &&
           base16_decode_final(&context);
}
