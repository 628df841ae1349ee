/* service/assembly.c: choosing each table's connector. */
#include "service/assembly.h"

#include <strings.h>

#include "service/registry.h"

typedef enum { USE_KAFKA, USE_UPSERT_KAFKA, USE_FILESYSTEM, USE_PRINT, USE_BLACKHOLE } connector;
static const char *const connector_names[] = {"kafka", "upsert-kafka", "filesystem", "print", "blackhole", NULL};

/* Flink's connectors to other systems, and the Kafka Connect connectors that stand in for them. */
static const struct {
    const char *prefix, *feeds, *drains;
} elsewhere[] = {
    {"mysql-cdc", "Debezium's MySQL connector", NULL},
    {"postgres-cdc", "Debezium's PostgreSQL connector", NULL},
    {"sqlserver-cdc", "Debezium's SQL Server connector", NULL},
    {"oracle-cdc", "Debezium's Oracle connector", NULL},
    {"jdbc", "Debezium's connector for that database", "Debezium's JDBC sink connector"},
    {"elasticsearch", NULL, "the Elasticsearch sink connector"},
    {"opensearch", NULL, "the OpenSearch sink connector"},
    {"iceberg", NULL, "the Iceberg sink connector"},
    {"starrocks", NULL, "StarRocks' routine load or its sink connector"},
    {"doris", NULL, "Doris' routine load or its sink connector"},
    {"clickhouse", NULL, "ClickHouse's Kafka engine or its sink connector"},
};

static bool refuse_connector(const table *t, const option *named, errinfo *err)
{
    error_set(err, ERR_USAGE, named->value_at, "Write 'kafka', 'upsert-kafka', 'filesystem', 'print' or 'blackhole'.",
              "there is no connector '%.64s'", named->value);
    suggestion nearest = {.wrong = slice_of(named->value)};
    for (size_t i = 0; connector_names[i]; i++)
        suggestion_offer(&nearest, connector_names[i]);
    if (nearest.best)
        error_set_remedy(err, "Did you mean '%s'?", nearest.best);
    for (size_t i = 0; i < COUNT_OF(elsewhere); i++) {
        const char *instead = t->is_source ? elsewhere[i].feeds : elsewhere[i].drains;
        if (instead && strncasecmp(named->value, elsewhere[i].prefix, strlen(elsewhere[i].prefix)) == 0)
            error_set_remedy(err,
                             "Declare this table with 'connector' = 'kafka', 'topic' = '...', 'format' = "
                             "'debezium-json', and let %s %s that topic.",
                             instead, t->is_source ? "feed" : "drain");
    }
    return false;
}

static bool connector_of(const table *t, connector *out, errinfo *err)
{
    const char *name;
    int choice = 0;
    if (!options_require(t->options, "", "connector", &name, err))
        return false;
    if (!options_choice(t->options, "", "connector", connector_names, &choice, err))
        return refuse_connector(t, options_take(t->options, "", "connector"), err);
    *out = (connector)choice;
    return true;
}

static bool add_reader(assembly *a, const table *t, errinfo *err)
{
    table_reader *r = &ARENA_PUSH(&a->plan->arena, a->readers, a->reader_count);
    *r = (table_reader){.table = t};
    if (!t->options) {
        r->source = values_source_new(t);
        return true;
    }
    connector use;
    if (!connector_of(t, &use, err))
        return false;
    if (use == USE_PRINT || use == USE_BLACKHOLE)
        return fail_at(err, options_take(t->options, "", "connector")->value_at,
                       "Read a table with the connector 'kafka', 'upsert-kafka' or 'filesystem'.",
                       "table %s can only be written to", t->schema.name);
    r->source = use == USE_FILESYSTEM
                    ? file_source_new(&a->run, t, err)
                    : kafka_source_new(&a->run, t, use == USE_KAFKA ? CARRIER_KAFKA : CARRIER_UPSERT_KAFKA, err);
    r->decoder = r->source ? decoder_new(&t->schema, t->options, r->source->via, &confluent_registry, err) : NULL;
    return r->decoder;
}

/* All the views that go to Kafka share one sink, since one transaction covers them; others share by table. */
static bool add_writer(assembly *a, size_t first, const connector *uses, bool *served, errinfo *err)
{
    const job *j = a->job;
    bool to_kafka = uses[first] <= USE_UPSERT_KAFKA;
    view_writer *w = &ARENA_PUSH(&a->plan->arena, a->writers, a->writer_count);
    *w = (view_writer){0};
    for (size_t i = first; i < j->view_count; i++) {
        if (to_kafka ? uses[i] <= USE_UPSERT_KAFKA : j->views[i].sink == j->views[first].sink) {
            ARENA_PUSH(&a->plan->arena, w->views, w->view_count) = &a->plan->views[i];
            served[i] = true;
        }
    }
    w->sink = (to_kafka                   ? kafka_sink_new
               : uses[first] == USE_PRINT ? print_sink_new
                                          : file_sink_new)(&a->run, w->views, w->view_count, err);
    return w->sink;
}

static bool add_writers(assembly *a, errinfo *err)
{
    const job *j = a->job;
    connector *uses = ARENA_NEW(&a->plan->arena, connector, j->view_count);
    bool *served = ARENA_NEW(&a->plan->arena, bool, j->view_count);
    for (size_t i = 0; i < j->view_count; i++) {
        uses[i] = USE_BLACKHOLE;
        if (j->views[i].sink && !connector_of(j->views[i].sink, &uses[i], err))
            return false;
    }
    for (size_t i = 0; i < j->view_count; i++)
        if (uses[i] != USE_BLACKHOLE && !served[i] && !add_writer(a, i, uses, served, err))
            return false;
    return true;
}

bool assembly_load(const source_file *files, size_t count, const char *name, const key_finder *keys, assembly *out,
                   errinfo *err)
{
    *out = (assembly){.job = job_load(files, count, keys, err)};
    const job *j = out->job;
    out->run = (run_context){name, j};
    if (!j || !(out->plan = plan_new(j, err)))
        return false;
    for (size_t i = 0; i < j->table_count; i++)
        if (j->tables[i]->is_source && !add_reader(out, j->tables[i], err))
            return false;
    if (!add_writers(out, err))
        return false;
    for (size_t i = 0; i < j->table_count; i++)
        if (j->tables[i]->options && !options_finish(j->tables[i]->options, err))
            return false;
    return true;
}

void assembly_free(assembly *a)
{
    for (size_t i = 0; i < a->reader_count; i++) {
        if (a->readers[i].decoder)
            decoder_free(a->readers[i].decoder);
        if (a->readers[i].source)
            a->readers[i].source->free(a->readers[i].source);
    }
    for (size_t i = 0; i < a->writer_count; i++)
        if (a->writers[i].sink)
            a->writers[i].sink->free(a->writers[i].sink);
    plan_free(a->plan);
    if (a->job)
        job_free(a->job);
}
