/* join/attach.c: the state's record of its job, and the trees that the job needs.
 *
 * The fact "job" is a row of pairs: "table NAME" or "view NAME", and its canonical definition. It holds no option
 * that could be a secret. */
#include "join/attach.h"

#include <strings.h>

#include "base/log.h"
#include "join/index.h"

static void write_identity(const table *t, buf *out)
{
    static const char *const names[] = {"topic", "topic-pattern", "path"};
    for (size_t n = 0; t->options && n < COUNT_OF(names); n++)
        for (size_t i = 0; i < t->options->count; i++)
            if (strcasecmp(t->options->items[i].name, names[n]) == 0)
                buf_printf(out, " %s %s", names[n], t->options->items[i].value);
}

static void add_definition(buf *record, const char *kind, const char *name, buf *definition)
{
    buf title = {0};
    buf_printf(&title, "%s %s", kind, name);
    row_add_bytes(record, buf_slice(&title));
    row_add_bytes(record, buf_slice(definition));
    definition->len = 0;
    buf_free(&title);
}

static void describe_job(const job *j, buf *record)
{
    buf definition = {0};
    for (size_t i = 0; i < j->table_count; i++) {
        const table *t = j->tables[i];
        schema_write_definition(&t->schema, &definition);
        write_identity(t, &definition);
        add_definition(record, "table", t->schema.name, &definition);
    }
    for (size_t i = 0; i < j->view_count; i++) {
        view_write_definition(&j->views[i], &definition);
        add_definition(record, "view", j->views[i].schema.name, &definition);
    }
    buf_free(&definition);
}

static slice find_definition(slice record, slice title)
{
    while (record.len) {
        slice name = row_next_optional(&record), definition = row_next_optional(&record);
        if (slice_equal(name, title))
            return definition;
    }
    return NO_SLICE;
}

/* Fails for the first thing in `record` that `other` lacks or defines differently. */
static bool all_within(slice record, slice other, const char *if_missing, const state *s, errinfo *err)
{
    while (record.len) {
        slice title = row_next_optional(&record), definition = row_next_optional(&record);
        slice twin = find_definition(other, title);
        if (!slice_equal(twin, definition))
            return fail(err, ERR_FATAL,
                        "Undo the edit; or run the edited job under a new --name, with a new state directory and "
                        "output topic.",
                        "the state in \"%s\" belongs to another version of this job: %.*s %s", state_dir(s),
                        SLICE_ARG(title), twin.ptr ? "has changed" : if_missing);
    }
    return true;
}

static bool match_job(const job *j, const state *s, txn *t, errinfo *err)
{
    buf record = {0};
    describe_job(j, &record);
    slice stored = snapshot_fact(txn_reader(t), "job");
    bool ok = !stored.ptr || (all_within(buf_slice(&record), stored, "is new", s, err) &&
                              all_within(stored, buf_slice(&record), "is gone", s, err));
    if (!stored.ptr)
        txn_set_fact(t, "job", buf_slice(&record));
    buf_free(&record);
    return ok;
}

static bool attach_table(table_plan *tp, arena *a, const state *s, txn *t, errinfo *err)
{
    const char *name = tp->table->schema.name;
    tp->rows = tree_open(t, plan_fact_name(a, "rows", name));
    tp->graves = tree_open(t, plan_fact_name(a, "graves", name));
    tp->handover = tree_open(t, plan_fact_name(a, "handover", name));
    tp->held = tree_open(t, plan_fact_name(a, "held", name));
    for (size_t i = 0; i < tp->index_count; i++) {
        index_plan *index = tp->indexes[i];
        const char *tree_name = plan_fact_name(a, "index", index->definition);
        bool built = tree_exists(t, tree_name) || snapshot_counter(txn_reader(t), tp->row_counter) == 0;
        index->tree = tree_open(t, tree_name);
        if (built)
            continue;
        log_info("building the %s from the stored rows", index->name);
        if (!index_build(tp, index, txn_reader(t), t, state_dir(s), err))
            return false;
    }
    return true;
}

bool plan_attach(plan *p, state *s, errinfo *err)
{
    txn *t = state_begin(s, err);
    if (!t)
        return false;
    bool ok = match_job(p->job, s, t, err);
    for (size_t i = 0; ok && i < p->job->table_count; i++)
        ok = !p->tables[i].table->stored || attach_table(&p->tables[i], &p->arena, s, t, err);
    if (!ok) {
        state_abort(t);
        return false;
    }
    for (view_plan *v = p->views; v < p->views + p->job->view_count; v++) {
        if (v->view->checked_key_count) {
            v->owners = tree_open(t, plan_fact_name(&p->arena, "owners", v->view->schema.name));
            v->rivals = tree_open(t, plan_fact_name(&p->arena, "rivals", v->view->schema.name));
        }
    }
    tree_drop_unopened(t);
    return state_commit(t, err);
}
