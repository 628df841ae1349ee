/* base/json.h: a validating JSON scanner that returns spans and allocates nothing, and a writer of typed values.
 *
 *   json_scanner s = json_scan(text);
 *   json_value name, member;
 *   if (json_enter(&s, '{'))
 *       while (json_next_member(&s, &name) && json_read(&s, &member))
 *           use(name, member);
 *   if (!json_finish(&s, err))
 *       return false;
 *
 * The first failure sticks: every later call is false, so one check at the end is enough. */
#pragma once
#include "base/text.h"

#define JSON_DEPTH_MAX 128 /* Of arrays and objects within one json_read. */

typedef enum { JSON_NULL, JSON_FALSE, JSON_TRUE, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT } json_kind;

typedef struct {
    json_kind kind;
    bool escaped; /* A string that holds a backslash: see json_text. */
    slice text;   /* As written; a string's without its quotes. */
} json_value;

typedef struct {
    const char *start, *at, *end;
    const char *problem; /* NULL until something fails. */
    size_t problem_offset;
    bool just_entered;
} json_scanner;

static inline json_scanner json_scan(slice text)
{
    const char *start = text.ptr ? text.ptr : "";
    return (json_scanner){.start = start, .at = start, .end = start + text.len};
}

/* Skips white space and gives the next byte, or 0 at the end. */
static inline char json_peek(json_scanner *s)
{
    for (; s->at < s->end; s->at++) {
        char c = *s->at;
        if (c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t'))
            return c;
    }
    return 0;
}

/* Reads one value of any kind, and checks all of it. */
bool json_read(json_scanner *s, json_value *out);

/* Steps into an object or array: `bracket` is '{' or '['. */
bool json_enter(json_scanner *s, char bracket);

/* Each moves to the next value, which the caller then reads or enters; false after the closing bracket. */
bool json_next_member(json_scanner *s, json_value *name);
bool json_next_element(json_scanner *s);

/* Fails the scan here, for a reason of the caller's. Always false. */
bool json_reject(json_scanner *s, const char *problem);

/* Checks that nothing failed and that only white space is left. The error is an ERR_INPUT. */
MUST_USE bool json_finish(json_scanner *s, errinfo *err);

/* Reads `text` as exactly one value. */
MUST_USE bool json_parse(slice text, json_value *out, errinfo *err);

/* Resolves the escapes of a scanned string, into `a`. Half a surrogate pair becomes U+FFFD. */
slice json_unescape(slice escaped, arena *a);

/* A string's valid UTF-8 contents, or any other value as written. */
static inline slice json_text(const json_value *v, arena *a)
{
    return v->escaped ? json_unescape(v->text, a) : v->text;
}

/* How many bytes at the start of `s` stand for themselves in a JSON string: ASCII but for controls, " and \. */
size_t json_plain_length(slice s);

/* The length of the valid multi-byte UTF-8 character that starts `s`, or 0. */
size_t json_utf8_length(slice s);

/* With its quotes. Bytes that are not UTF-8 become U+FFFD, so the result is always valid. */
void json_write_string(slice s, buf *out);

/* As Flink's JSON format writes it; `style` is TEXT_SQL or TEXT_ISO. A MAP is an object whose names are its keys as
 * text. NaN and the infinities are strings. */
void json_write_value(const type *t, const value *v, text_style style, buf *out);
