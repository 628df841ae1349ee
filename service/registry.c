/* service/registry.c: the REST API of a Confluent-compatible schema registry, over libcurl. Each registry belongs to
 * one decoder or encoder, which keeps what it has fetched. Addresses may hold passwords, so no message quotes one. */
#include "service/registry.h"

#include <cJSON.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/json.h"
#include "service/key_stores.h"

#define REPLY_BYTES_MAX (8 * MIB)
#define CONNECT_TIMEOUT_MS 2000L
#define REQUEST_TIMEOUT_MS 10000L
#define ROUNDS 3 /* Over all the addresses, before the caller is told to try later. */
#define FIRST_PAUSE_US 100000U

struct registry {
    arena arena;
    const char **urls; /* Without a final slash. */
    size_t url_count, current;
    const char *url_option; /* Its name. */
    const char *user_info, *token, *ca_file, *certificate_file, *key_password;
    CURL *curl; /* Made at the first request; it keeps the connection. */
    struct curl_slist *headers;
    buf reply;
};

static void registry_close(registry *r)
{
    curl_easy_cleanup(r->curl);
    curl_slist_free_all(r->headers);
    buf_free(&r->reply);
    arena_free(&r->arena);
    free(r);
}

/* Flink takes each of the Java client's settings by its own name, or after "properties.". */
static const option *take_setting(options *o, const char *prefix, const char *name, const char *java_name)
{
    const option *own = options_take(o, prefix, name);
    const option *passed = options_take(o, arena_printf(o->arena, "%sproperties.", prefix), java_name);
    return own ? own : passed;
}

static const char *take_text(options *o, const char *prefix, const char *name, const char *java_name)
{
    const option *found = take_setting(o, prefix, name, java_name);
    return found ? found->value : NULL;
}

static bool take_urls(registry *r, options *o, const char *prefix, errinfo *err)
{
    const option *given = options_take(o, prefix, "schema-registry.url");
    const char *list;
    if (!given && !options_require(o, prefix, "url", &list, err))
        return false;
    given = given ? given : options_take(o, prefix, "url");
    r->url_option = given->name;
    char *rest = arena_text(&r->arena, slice_of(given->value));
    for (char *url; (url = strsep(&rest, ","));) {
        url += strspn(url, " ");
        for (size_t len = strlen(url); len > 0 && (url[len - 1] == '/' || url[len - 1] == ' ');)
            url[--len] = 0;
        if (strncasecmp(url, "http://", strlen("http://")) != 0 &&
            strncasecmp(url, "https://", strlen("https://")) != 0)
            return fail_at(err, given->name_at,
                           "Write http://HOST:PORT or https://HOST:PORT, with commas between several.",
                           "'%s' is not a list of HTTP addresses", given->name);
        ARENA_PUSH(&r->arena, r->urls, r->url_count) = url;
    }
    return true;
}

static bool take_store(options *o, const char *prefix, const char *name, const char **out, errinfo *err)
{
    const option *found = take_setting(o, prefix, name, arena_printf(o->arena, "schema.registry.%s", name));
    *out = found ? found->value : NULL;
    return !found ||
           (strstr(name, "trust") ? store_check_trust : store_check_key)(found, store_kind_of(found, ""), err);
}

static bool take_credentials(registry *r, options *o, const char *prefix, errinfo *err)
{
    const option *source = take_setting(o, prefix, "basic-auth.credentials-source", "basic.auth.credentials.source");
    if (source && strcasecmp(source->value, "USER_INFO") != 0 && strcasecmp(source->value, "URL") != 0)
        return fail_at(err, source->value_at, "Write 'USER_INFO' and set 'basic-auth.user-info', or write 'URL'.",
                       "'%s' cannot have this value", source->name);
    source = take_setting(o, prefix, "bearer-auth.credentials-source", "bearer.auth.credentials.source");
    if (source && strcasecmp(source->value, "STATIC_TOKEN") != 0)
        return fail_at(err, source->value_at, "Write 'STATIC_TOKEN' and set 'bearer-auth.token'.",
                       "'%s' cannot have this value", source->name);
    r->user_info = take_text(o, prefix, "basic-auth.user-info", "basic.auth.user.info");
    const option *token = take_setting(o, prefix, "bearer-auth.token", "bearer.auth.token");
    if (token && strpbrk(token->value, "\r\n"))
        return fail_at(err, token->name_at, "Write the token alone.", "'%s' holds a line end", token->name);
    r->token = token ? token->value : NULL;
    r->key_password = take_text(o, prefix, "ssl.keystore.password", "schema.registry.ssl.keystore.password");
    options_no_effect(o, prefix, "ssl.truststore.password");
    return take_store(o, prefix, "ssl.truststore.location", &r->ca_file, err) &&
           take_store(o, prefix, "ssl.keystore.location", &r->certificate_file, err);
}

static registry *registry_open(options *o, const char *prefix, errinfo *err)
{
    registry *r = must_calloc(1, sizeof *r);
    if (take_urls(r, o, prefix, err) && take_credentials(r, o, prefix, err))
        return r;
    registry_close(r);
    return NULL;
}

static size_t on_reply(char *bytes, size_t size, size_t count, void *context)
{
    buf *reply = context;
    if (reply->len + size * count > REPLY_BYTES_MAX)
        return 0;
    buf_add(reply, (slice){bytes, size * count});
    return size * count;
}

static void prepare(registry *r)
{
    CHECK((r->curl = curl_easy_init()) != NULL);
    r->headers = curl_slist_append(NULL, "Accept: application/vnd.schemaregistry.v1+json, application/json");
    r->headers = curl_slist_append(r->headers, "Content-Type: application/vnd.schemaregistry.v1+json");
    curl_easy_setopt(r->curl, CURLOPT_HTTPHEADER, r->headers);
    curl_easy_setopt(r->curl, CURLOPT_USERAGENT, "cdcjoin/" CDCJOIN_VERSION);
    curl_easy_setopt(r->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(r->curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(r->curl, CURLOPT_TIMEOUT_MS, REQUEST_TIMEOUT_MS);
    curl_easy_setopt(r->curl, CURLOPT_WRITEFUNCTION, on_reply);
    curl_easy_setopt(r->curl, CURLOPT_WRITEDATA, &r->reply);
    if (r->user_info)
        curl_easy_setopt(r->curl, CURLOPT_USERPWD, r->user_info);
    if (r->token) {
        curl_easy_setopt(r->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(r->curl, CURLOPT_XOAUTH2_BEARER, r->token);
    }
    if (r->ca_file) {
        curl_easy_setopt(r->curl, CURLOPT_CAINFO, r->ca_file);
        curl_easy_setopt(r->curl, CURLOPT_CAPATH, NULL);
    }
    if (r->certificate_file) {
        const char *extension = strrchr(r->certificate_file, '.');
        bool pkcs12 = extension && (strcasecmp(extension, ".p12") == 0 || strcasecmp(extension, ".pfx") == 0);
        curl_easy_setopt(r->curl, CURLOPT_SSLCERT, r->certificate_file);
        curl_easy_setopt(r->curl, CURLOPT_SSLCERTTYPE, pkcs12 ? "P12" : "PEM");
        curl_easy_setopt(r->curl, CURLOPT_KEYPASSWD, r->key_password ? r->key_password : "");
    }
}

static bool refuse_transfer(const registry *r, CURLcode code, errinfo *err)
{
    if (code == CURLE_WRITE_ERROR)
        return fail(err, ERR_FATAL, "Check that the address is a schema registry's.",
                    "the schema registry's reply is larger than %zu MiB", REPLY_BYTES_MAX / MIB);
    bool settings = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
                    code == CURLE_SSL_CACERT_BADFILE || code == CURLE_URL_MALFORMAT;
    error_set(err, settings ? ERR_FATAL : ERR_RETRY, (place){0}, "", "cannot reach the schema registry: %s",
              curl_easy_strerror(code));
    error_set_remedy(err,
                     settings ? "Check '%s', and the files in 'ssl.truststore.location' and 'ssl.keystore.location'."
                              : "Check '%s', and that the registry is running.",
                     r->url_option);
    return false;
}

static bool refuse_status(const registry *r, long status, errinfo *err)
{
    if (status == 401 || status == 403) /* Such a reply may repeat what was sent, so it is not quoted. */
        return fail(err, ERR_FATAL, "Check 'basic-auth.user-info' or 'bearer-auth.token', and that user's rights.",
                    "the schema registry refused the credentials with status %ld", status);
    cJSON *tree = cJSON_ParseWithLength(r->reply.ptr, r->reply.len);
    const char *said = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(tree, "message"));
    bool passing = status >= 500 || status == 408 || status == 429;
    /* Only the registry's own "not found" blames the record: a wrong address would otherwise skip every one. */
    const cJSON *code = cJSON_GetObjectItemCaseSensitive(tree, "error_code");
    bool no_such_schema = status == 404 && cJSON_IsNumber(code) && code->valueint == 40403;
    error_set(err,
              passing          ? ERR_RETRY
              : no_such_schema ? ERR_INPUT
                               : ERR_FATAL,
              (place){0},
              status == 409
                  ? "Keep the sink's columns compatible with the subject's earlier schemas, or write to a new topic."
                  : "Check that this is the registry that the topic's other clients use.",
              "the schema registry answered with status %ld%s%.300s", status, said ? ": " : "", said ? said : "");
    cJSON_Delete(tree);
    return false;
}

static bool request_once(registry *r, const char *path, buf *body, errinfo *err)
{
    buf url = {0};
    buf_printf(&url, "%s%s", r->urls[r->current], path);
    curl_easy_setopt(r->curl, CURLOPT_URL, buf_text(&url));
    buf_free(&url);
    if (body)
        curl_easy_setopt(r->curl, CURLOPT_POSTFIELDS, buf_text(body));
    else
        curl_easy_setopt(r->curl, CURLOPT_HTTPGET, 1L);
    r->reply.len = 0;
    CURLcode code = curl_easy_perform(r->curl);
    if (code != CURLE_OK)
        return refuse_transfer(r, code, err);
    long status = 0;
    curl_easy_getinfo(r->curl, CURLINFO_RESPONSE_CODE, &status);
    return status == 200 || refuse_status(r, status, err);
}

/* Both requests can be repeated safely. The reply is the caller's to delete; NULL on failure. */
static cJSON *request(registry *r, const char *path, buf *body, errinfo *err)
{
    if (!r->curl)
        prepare(r);
    for (size_t tried = 1; !request_once(r, path, body, err); tried++) {
        r->current = (r->current + 1) % r->url_count;
        if (err->kind != ERR_RETRY || tried == ROUNDS * r->url_count)
            return NULL;
        if (tried % r->url_count == 0)
            usleep(FIRST_PAUSE_US << (tried / r->url_count - 1));
    }
    cJSON *reply = cJSON_ParseWithLength(r->reply.ptr, r->reply.len);
    return reply ? reply : cJSON_CreateObject();
}

static bool refuse_reply(errinfo *err)
{
    return fail(err, ERR_FATAL, "Check that the address is a schema registry's. Apicurio's ends in /apis/ccompat/v7.",
                "the schema registry's reply is not what its API describes");
}

static bool registry_fetch(registry *r, int32_t id, buf *schema_json, errinfo *err)
{
    buf path = {0};
    buf_printf(&path, "/schemas/ids/%d", id);
    cJSON *reply = request(r, buf_text(&path), NULL, err);
    buf_free(&path);
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(reply, "schema"));
    const char *kind = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(reply, "schemaType"));
    bool ok = reply && (text || refuse_reply(err));
    if (ok && kind && strcmp(kind, "AVRO") != 0)
        ok = fail(err, ERR_INPUT, "Write the topic with an Avro or JSON converter.", "it is of type %.20s, not AVRO",
                  kind);
    if (ok)
        buf_add_text(schema_json, text);
    cJSON_Delete(reply);
    return ok || fail_within(err, "schema %d", id);
}

static bool registry_publish(registry *r, const char *subject, slice schema_json, int32_t *id, errinfo *err)
{
    buf path = {0}, body = {0};
    char *escaped = curl_easy_escape(NULL, subject, 0);
    CHECK(escaped);
    buf_printf(&path, "/subjects/%s/versions", escaped);
    curl_free(escaped);
    buf_add_text(&body, "{\"schema\":");
    json_write_string(schema_json, &body);
    buf_add_char(&body, '}');
    cJSON *reply = request(r, buf_text(&path), &body, err);
    buf_free(&path);
    buf_free(&body);
    const cJSON *number = cJSON_GetObjectItemCaseSensitive(reply, "id");
    bool ok = reply && (cJSON_IsNumber(number) || refuse_reply(err));
    if (ok)
        *id = number->valueint;
    cJSON_Delete(reply);
    return ok || fail_within(err, "subject %s", subject);
}

const registry_client confluent_registry = {registry_open, registry_fetch, registry_publish, registry_close};
