/* base/options.h: the 'name' = 'value' pairs of a WITH clause or of SET. Connectors and formats ask for the options
 * they know; options_finish refuses the rest, and offers the names that were asked for as spellings. */
#pragma once
#include "base/arena.h"
#include "base/error.h"

typedef struct {
    const char *name, *value; /* ${NAME} is already expanded, so a value may be a secret. */
    place name_at, value_at;
    bool taken;
} option;

typedef struct {
    arena *arena;
    place at; /* Where to point when an option is missing. */
    option *items;
    size_t count;
    const char **asked;
    size_t asked_count;
} options;

/* Finds the option called `prefix` + `name`, in any letter case, and marks it as taken. NULL if it is absent. */
option *options_take(options *o, const char *prefix, const char *name);

/* The same without taking it, for those who only look. */
const option *options_find(const options *o, const char *prefix, const char *name);

/* These leave `*out` as it is when the option is absent. */
void options_text(options *o, const char *prefix, const char *name, const char **out);
MUST_USE bool options_bool(options *o, const char *prefix, const char *name, bool *out, errinfo *err);
MUST_USE bool options_int(options *o, const char *prefix, const char *name, int64_t min, int64_t max, int64_t *out,
                          errinfo *err);
/* `choices` ends with NULL; `*out` gets an index into it. */
MUST_USE bool options_choice(options *o, const char *prefix, const char *name, const char *const *choices, int *out,
                             errinfo *err);
/* In Flink's spellings: '30 min', '500ms'; '128MB', '1 gb'. */
MUST_USE bool options_duration_ms(options *o, const char *prefix, const char *name, int64_t *out, errinfo *err);
MUST_USE bool options_size_bytes(options *o, const char *prefix, const char *name, int64_t *out, errinfo *err);

MUST_USE bool options_require(options *o, const char *prefix, const char *name, const char **out, errinfo *err);

/* Accepts an option that only tunes Flink, with one log line. */
void options_no_effect(options *o, const char *prefix, const char *name);

MUST_USE bool options_finish(const options *o, errinfo *err);
