#include "base/secrets_search.h"

#include <ctype.h>

#include "base/util.h"

#define DELIMITERS " \t\r\n'\"`\\"

/* As much of a value as tells whether it is a secret. Looking further after each name would take quadratic time. */
enum { TELLING_LENGTH = 300, LONGEST_LOGIN = 2000 };

bool secrets_consider(struct secret_places *found, struct span value, enum secrecy secrecy)
{
    if (!credentials_is_secret(value, secrecy)) return false;
    found->failed |= !vec_add(&found->spans, value);
    return true;
}

/* Past the characters that are in the set, or up to the first that is. */
static const char *skip(const char *at, const char *end, const char *set)
{
    while (at < end && strchr(set, *at)) at++;
    return at;
}

static const char *find(const char *at, const char *end, const char *set)
{
    while (at < end && !strchr(set, *at)) at++;
    return at;
}

void secrets_consider_login(struct secret_places *found, struct span value)
{
    enum { LONGEST_PORT = 5 };
    struct span user = {value.start, find(value.start, value.end, ":/ ")};
    if (user.end == value.end || *user.end != ':' || str_starts(user.end, "://")) return;
    struct span password = {user.end + 1, value.end};
    /* The same options take docker's 1000:1000, and a server's address. */
    bool is_number =
        span_length(password) <= LONGEST_PORT && skip(password.start, value.end, "0123456789") == value.end;
    bool is_host = span_is(user, "localhost") ||
                   (find(user.start, user.end, ".") < user.end && find(user.start, user.end, "@") == user.end);
    if (is_number && (is_host || skip(user.start, user.end, "0123456789") == user.end)) return;
    secrets_consider(found, user, SECRET_IF_RANDOM);
    secrets_consider(found, password, SECRET_ALWAYS);
}

/* Whoever has a webhook's address can use it. */
static void search_webhook(struct secret_places *found, const char *start, const char *end)
{
    static const char *const ways[] = {"hooks.slack.com/services/", "api.telegram.org/bot", "/api/webhooks/",
                                       "/webhookb2/"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        const char *way = memmem(start, (size_t)(end - start), ways[i], strlen(ways[i]));
        if (!way || *(way += strlen(ways[i])) == '{') continue;
        secrets_consider(found, (struct span){way, find(way, end, i == 1 ? "/" : "?")}, SECRET_ALWAYS);
    }
}

/* After "://". A password may hold any character, so it runs to the last @ before the path, or else to the first. */
static void search_url(struct secret_places *found, const char *start, const char *end)
{
    end = find(start, start + min_u64((uint64_t)(end - start), LONGEST_LOGIN), DELIMITERS);
    search_webhook(found, start, end);
    const char *path = find(start, end, "/"), *colon = find(start, path, ":");
    const char *sign = memrchr(start, '@', (size_t)(path - start));
    bool has_no_port = colon < path && *start != '[' && skip(colon + 1, path, "0123456789") < path;
    if (!sign && has_no_port) sign = memchr(path, '@', (size_t)(end - path));
    if (!sign) return;
    secrets_consider(found, (struct span){start, colon < sign ? colon : sign}, SECRET_IF_RANDOM);
    if (colon < sign) secrets_consider(found, (struct span){colon + 1, sign}, SECRET_ALWAYS);
}

/* After the first dashes of "-----BEGIN RSA PRIVATE KEY-----". Returns where to go on. */
static const char *search_private_key(struct secret_places *found, const char *at, const char *end)
{
    const char *title_end = find(at, end, "-\n");
    if (!memmem(at, (size_t)(title_end - at), "PRIVATE KEY", strlen("PRIVATE KEY"))) return at;
    const char *start = skip(title_end, end, "-"), *stop = memmem(start, (size_t)(end - start), "-----", 5);
    secrets_consider(found, (struct span){start, stop ? stop : end}, SECRET_ALWAYS);
    return stop ? stop : end;
}

/* The quotes may be escaped, as they are in JSON inside a string. */
static struct span quoted_value(const char *at, const char *end)
{
    const char *quote = skip(at, end, "\\");
    if (quote == end || !strchr("'\"", *quote)) return (struct span){0};
    struct span value = {quote + 1, quote + 1};
    while (value.end < end && *value.end != *quote && *value.end != '\n')
        value.end += *value.end == '\\' && quote == at && value.end + 1 < end ? 2 : 1;
    while (quote > at && value.end > value.start && value.end[-1] == '\\') value.end--;
    return value;
}

/* What follows a name, in `name=V`, `--name V`, `"name": "V"`, `["--name", "V"]` or `Bearer V`. Returns where to go on.
 */
static const char *search_value(struct secret_places *found, struct span text, struct span name)
{
    const char *closed = skip(name.end, text.end, "\\'\"]"), *sign = skip(closed, text.end, " \t");
    bool is_option = *name.start == '-' && span_length(name) > 2;
    bool is_scheme = span_is_among(name, " Bearer Basic Token bearer ");
    bool assigns = sign < text.end && strchr("=:", *sign) && sign[1] != '=';
    bool is_listed = is_option && closed > name.end && sign < text.end && *sign == ',';
    if (!assigns && !is_listed && !((is_option || is_scheme) && sign > closed)) return name.end;
    enum secrecy secrecy = is_scheme ? SECRET_IF_ODD : credentials_of_name(name);
    if (!secrecy) return name.end;

    const char *start = skip(sign + (assigns || is_listed), text.end, " \t");
    if (span_is_among(name, " --token --TOKEN ") && !isdigit((unsigned char)*start)) secrecy = SECRET_ALWAYS;
    struct span value = quoted_value(start, text.end);
    if (!value.start) {
        bool is_tight = assigns && *sign == '=' && start == name.end + 1;
        bool is_query = name.start > text.start && strchr("?&", name.start[-1]);
        if (is_query && span_is_among(name, " sig Signature X-Amz-Signature X-Goog-Signature "))
            secrecy = SECRET_ALWAYS;
        const char *stops = *text.start == '/'      ? DELIMITERS "/,"
                            : is_query              ? DELIMITERS "&#"
                            : is_tight || is_option ? DELIMITERS
                                                    : DELIMITERS ",(";
        value = (struct span){start, find(start, start + min_u64((uint64_t)(text.end - start), TELLING_LENGTH), stops)};
        while (value.end > start && strchr(*start == '$' || *start == '{' ? ";," : ";,)]}", value.end[-1])) value.end--;
        /* `--password --verbose`, `PASSWORD= python`, and "password: wrong" in a sentence. */
        if (!is_tight && (*start == '-' || (*sign == '=' && sign == name.end))) return name.end;
        bool is_header = memchr(name.start, '-', (size_t)span_length(name));
        if (!is_tight && !is_option) secrecy = secrecy_at_most(secrecy, is_header ? SECRET_IF_LONG : SECRET_IF_ODD);
        if (span_length(value) > TELLING_LENGTH / 2 && credentials_is_secret(value, secrecy))
            value.end = find(value.end, text.end, stops);
    }
    /* A URL is searched for its own password. */
    if (secrecy < SECRET_ALWAYS && memmem(value.start, (size_t)span_length(value), "://", 3)) return name.end;
    return secrets_consider(found, value, secrecy) ? value.end : name.end;
}

/* What follows an option, in `-u U:P`, `-uU:P`, `--user=U:P` or `["-u", "U:P"]`. */
static void search_login(struct secret_places *found, struct span option, const char *end)
{
    if (*option.start != '-') return;
    end = option.end + min_u64((uint64_t)(end - option.end), LONGEST_LOGIN);
    const char *closed = skip(option.end, end, "\\'\""), *start = option.end;
    if (str_starts(option.start, "-u") && start < end && strchr(":@", *start))
        start = option.start + strlen("-u");
    else if (credentials_takes_login(option))
        start = skip(closed < end && *closed == ',' ? closed + 1 : start, end, " \t=");
    else
        return;
    struct span value = quoted_value(start, end);
    secrets_consider_login(found, value.start ? value : (struct span){start, find(start, end, DELIMITERS)});
}

static bool is_name_part(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

void secrets_search_prose(struct secret_places *found, struct span text)
{
    for (const char *at = text.start; at < text.end;) {
        struct span name = {at, at};
        for (const char *free_from = at; name.end < text.end && is_name_part(*name.end); name.end++) {
            if (name.end < free_from || (name.end > at && isalnum((unsigned char)name.end[-1]))) continue;
            free_from = name.end + credentials_shape_length((struct span){name.end, text.end});
            secrets_consider(found, (struct span){name.end, free_from}, SECRET_ALWAYS);
        }
        if (!span_length(name)) {
            at++;
        } else if (span_is(name, "-----BEGIN")) {
            at = search_private_key(found, name.end, text.end);
        } else if (text.end - name.end > 3 && str_starts(name.end, "://")) {
            at = name.end + 3;
            search_url(found, at, text.end);
        } else {
            search_login(found, name, text.end);
            at = search_value(found, text, name);
        }
    }
}
