#include "base/secrets.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/secrets_search.h"
#include "base/util.h"

/* Every string is searched for every known value, so their number has a limit. */
enum { MAX_KNOWN_BYTES = 16000, SHORTEST_KNOWN = 6, SHORTEST_PHRASE = 12, CUT_VALUE = 16 };

/* A password that is a plain word or a folder would take the program's own names with it. */
static void remember(struct secrets *secrets, struct span value)
{
    struct text *values = &secrets->values;
    size_t length = (size_t)span_length(value), start = values->count;
    if (length < SHORTEST_KNOWN || start + length > MAX_KNOWN_BYTES) return;
    bool is_words = value.start + strspn(value.start, "abcdefghijklmnopqrstuvwxyz_-./") >= value.end;
    if ((is_words && length < SHORTEST_PHRASE) || memmem(value.start, length, SECRETS_MASK, strlen(SECRETS_MASK)))
        return;
    for (const char *known = values->at; known && known < values->at + start; known += strlen(known) + 1)
        if (span_is(value, known)) return;
    text_add(values, value.start, length);
    text_add(values, "", 1);
    if (values->failed || (*value.start == '/' && !access(values->at + start, F_OK))) text_cut(values, start);
}

static void learn(struct secrets *secrets, const struct secret_places *found)
{
    vec_each (value, &found->spans) remember(secrets, *value);
}

/* A whole argument or variable, whose value ends only where it does. */
static void learn_word(struct secrets *secrets, const char *option, const char *word)
{
    struct secret_places found = {0};
    const char *end = word + strlen(word), *equals = strchrnul(word, '=');
    /* Some frameworks take pairs such as `WANDB.API_KEY V`. */
    if ((option[0] == '-' || isupper((unsigned char)option[0])) && !strpbrk(option, "= ") && word[0] != '-')
        secrets_consider(&found, (struct span){word, end},
                         credentials_of_name((struct span){option, option + strlen(option)}));
    if (credentials_takes_login((struct span){option, option + strlen(option)}))
        secrets_consider_login(&found, (struct span){word, end});
    if (*equals && word + strcspn(word, " \n") > equals)
        secrets_consider(&found, (struct span){equals + 1, end}, credentials_of_name((struct span){word, equals}));
    secrets_search_prose(&found, (struct span){word, end});
    learn(secrets, &found);
    vec_free(&found.spans);
}

/* A census may meet a script's literal as a key before the script itself goes into the trace. */
static void learn_script(struct secrets *secrets, const char *path)
{
    struct secret_places found = {0};
    struct text source = {0};
    struct err err;
    struct stat status;
    if (!stat(path, &status) && S_ISREG(status.st_mode) && !file_read(path, MB, &source, &err))
        secrets_search_source(&found, text_str(&source));
    learn(secrets, &found);
    vec_free(&found.spans);
    text_free(&source);
}

static void learn_arguments(struct secrets *secrets, const char *process)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%.20s/cmdline", process);
    struct text words = {0};
    struct err err;
    file_read(path, 4 * MB, &words, &err);
    for (const char *word = words.at, *before = ""; word && word < words.at + words.count; word += strlen(word) + 1) {
        learn_word(secrets, before, word);
        if (str_ends(word, ".py")) learn_script(secrets, word);
        before = word;
    }
    text_free(&words);
}

void secrets_learn_process(struct secrets *secrets)
{
    uint64_t environment = hash_mix(0, 0);
    for (char **variable = environ; variable && *variable; variable++)
        environment = hash_mix(environment, (uintptr_t)*variable);
    if (environment == secrets->environment) return;
    if (!secrets->environment) {
        /* A spawned child is handed its parent's options by other ways than its own command line. */
        const char *launcher = getenv("CAULK_LAUNCHER");
        learn_arguments(secrets, "self");
        if (launcher) learn_arguments(secrets, launcher);
    }
    secrets->environment = environment;
    for (char **variable = environ; variable && *variable; variable++) learn_word(secrets, "", *variable);
}

void secrets_free(struct secrets *secrets)
{
    text_free(&secrets->values);
    secrets->environment = 0;
}

/* A long name is cut before it gets here, so the start of a value counts where the text ends with it. */
static void search_known(const struct secrets *secrets, struct secret_places *found, struct span text)
{
    const struct text *values = &secrets->values;
    for (const char *value = values->at; value && value < values->at + values->count; value += strlen(value) + 1) {
        size_t length = strlen(value);
        /* A home folder may be named as its owner's weak password is, and `caulk fix` must still find the files. */
        if (*text.start == '/' && !credentials_is_secret((struct span){value, value + length}, SECRET_IF_RANDOM))
            continue;
        for (const char *at = text.start;
             (at = memmem(at, (size_t)(text.end - at), value, min_u64(length, CUT_VALUE)));) {
            struct span place = {at, at + min_u64(length, (uint64_t)(text.end - at))};
            bool matches = !memcmp(at, value, (size_t)span_length(place));
            if (matches) secrets_consider(found, place, SECRET_ALWAYS);
            at = matches ? place.end : at + 1;
        }
    }
}

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct span *)a)->start, ((const struct span *)b)->start);
}

/* One mask on each line, which keeps the backslash that continues it. */
static void put_mask(struct text *out, struct span place)
{
    for (const char *at = place.start; at < place.end; at++) {
        const char *line_end = memchr(at, '\n', (size_t)(place.end - at));
        if (line_end != at) text_put(out, SECRETS_MASK);
        if (!line_end) return;
        text_put(out, line_end > at && line_end[-1] == '\\' ? "\\\n" : "\n");
        at = line_end;
    }
}

/* Frees the places. */
static bool put_without(struct text *out, const char *text, struct secret_places *found)
{
    if (!found->spans.count && !found->failed) {
        vec_free(&found->spans);
        return false;
    }
    vec_sort(&found->spans, by_start);
    for (size_t i = 0; i < found->spans.count;) {
        struct span place = found->spans.at[i];
        for (; i < found->spans.count && found->spans.at[i].start <= place.end; i++)
            if (found->spans.at[i].end > place.end) place.end = found->spans.at[i].end;
        text_add(out, text, (size_t)(place.start - text));
        put_mask(out, place);
        text = place.end;
    }
    if (found->failed) out->failed = true;
    text_put(out, text);
    vec_free(&found->spans);
    return true;
}

bool secrets_hide(struct secrets *secrets, const char *text, struct text *out)
{
    struct secret_places found = {0};
    struct span all = {text, text + strlen(text)};
    secrets_search_prose(&found, all);
    learn(secrets, &found);
    search_known(secrets, &found, all);
    return put_without(out, text, &found);
}

bool secrets_hide_in_source(struct secrets *secrets, const char *source, struct text *out)
{
    struct secret_places found = {0};
    secrets_search_source(&found, source);
    learn(secrets, &found);
    for (struct token token = python_token(source); secrets->values.count && token.kind != TOKEN_END;
         token = python_token(token.text.end))
        if (token.kind == TOKEN_STRING || token.kind == TOKEN_COMMENT)
            search_known(secrets, &found, token.kind == TOKEN_STRING ? token.body : token.text);
    return put_without(out, source, &found);
}
