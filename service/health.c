/* service/health.c: `cdcjoin health`, which lets an image with no curl in it have a health check. */
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "service/command.h"

#define TIMEOUT_MS 5000L
#define TOKEN_FILE_BYTES_MAX MIB
#define REPLY_BYTES_MAX (4 * KIB)

typedef struct {
    http_settings http;
    bool ready;
} probe;

/* A service that listens on every address is asked on loopback. */
static void write_url(const probe *p, buf *out)
{
    static const struct {
        const char *any, *loopback;
    } hosts[] = {{"0.0.0.0:", "127.0.0.1:"}, {"[::]:", "[::1]:"}, {":", "127.0.0.1:"}};
    const char *address = p->http.address, *host = "";
    for (size_t i = 0; i < COUNT_OF(hosts) && !*host; i++) {
        if (slice_starts_with(slice_of(address), slice_of(hosts[i].any))) {
            host = hosts[i].loopback;
            address += strlen(hosts[i].any);
        }
    }
    buf_printf(out, "%s://%s%s/%s", p->http.tls_certificate_file ? "https" : "http", host, address,
               p->ready ? "readyz" : "healthz");
}

/* Any of the service's tokens will do, so this takes the first. */
static bool set_token(CURL *curl, const http_settings *http, errinfo *err)
{
    buf tokens = {0};
    bool ok = !http->token_file || file_read(http->token_file, TOKEN_FILE_BYTES_MAX, &tokens, err);
    buf_printf(&tokens, "\n%s", http->token ? http->token : "");
    char *unread, *token = strtok_r(tokens.ptr, " \t\r\n", &unread);
    if (token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    buf_free(&tokens);
    return ok;
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
    buf *reply = context;
    buf_add(reply, (slice){bytes, SMALLER(size * count, REPLY_BYTES_MAX - reply->len)});
    return size * count;
}

static bool ask(CURL *curl, const probe *p, const char *url, buf *reply, errinfo *err)
{
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    if (p->http.tls_certificate_file) {
        /* The certificate names the public host, not loopback. So the name goes unchecked, and in exchange nothing
         * is trusted but the service's own file. */
        curl_easy_setopt(curl, CURLOPT_CAINFO, p->http.tls_certificate_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK)
        return fail(err, ERR_RETRY, "Check that the job runs, and that it has the same --http and --tls-cert.",
                    "no answer from %s: %s", url, curl_easy_strerror(result));
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    const char *remedy = status == 401 ? "Set CDCJOIN_TOKEN or --token-file as for the job." : "See the job's log.";
    return status == 200 || fail(err, ERR_RETRY, remedy, "%s answered %ld: %s", url, status, buf_text(reply));
}

static bool check_health(const probe *p, errinfo *err)
{
    buf url = {0}, reply = {0};
    write_url(p, &url);
    CHECK(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    CURL *curl = curl_easy_init();
    CHECK(curl);
    bool ok = set_token(curl, &p->http, err) && ask(curl, p, buf_text(&url), &reply, err);
    curl_easy_cleanup(curl);
    curl_global_cleanup();
    buf_free(&url);
    buf_free(&reply);
    return ok;
}

int command_health(int argc, char **argv)
{
    probe p = {.http = {.address = "127.0.0.1:8080", .token = getenv("CDCJOIN_TOKEN")}};
    const flag flags[] = {
        {"http", 0, "HOST:PORT", "Where the job listens (default 127.0.0.1:8080)", &p.http.address, NULL},
        {"ready", 0, NULL, "Ask whether it has caught up, too", NULL, &p.ready},
        {"token-file", 0, "FILE", "The job's bearer token, if not in CDCJOIN_TOKEN", &p.http.token_file, NULL},
        {"tls-cert", 0, "FILE", "The job's certificate: use HTTPS, and trust only it", &p.http.tls_certificate_file,
         NULL},
    };
    const command_syntax syntax = {"health [flags]", "Asks a running job whether it works. Exits 0 if so, else 1.",
                                   flags, COUNT_OF(flags)};
    char **rest;
    size_t rest_count;
    int status;
    if (!command_parse(&syntax, argc, argv, &rest, &rest_count, &status))
        return status;

    errinfo err;
    bool ok = rest_count == 0
                  ? check_health(&p, &err)
                  : fail(&err, ERR_USAGE, "Give the address as --http HOST:PORT.", "health takes no arguments");
    if (!ok)
        return command_failed(&err);
    puts(p.ready ? "ready" : "healthy");
    return EXIT_DONE;
}
