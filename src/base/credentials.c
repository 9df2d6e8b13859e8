#include "base/credentials.h"

#include <ctype.h>

#include "base/util.h"

enum { LONGEST_NAME = 80, RANDOM_RUN = 16, SHORTEST_ODD = 6, SHORTEST_LONG = 10 };

/* Words that make a credential of the `token`, `key` or `pass` after them. */
static const char OWNERS[] = " access account admin anthropic api app auth aws azure bearer bot client comet consumer"
                             " database db deploy discord encryption ftp gemini gh github gitlab hf hub huggingface"
                             " influx jwt kaggle licence license login mail master mlflow mysql neptune oauth openai"
                             " pg private proxy pypi redis refresh s3 sas secret security service session signing"
                             " slack smtp ssh subscription telegram tracking vault wandb ";
/* Words that make a piece of text of the `token` after them. */
static const char VOCABULARY[] = " audio blank bos class cls cur current end eod eos eot first image img instance last"
                                 " mask max next pad padding per placeholder prev prompt sep sos special start stop"
                                 " target unk unknown video ";
/* A name that ends in one of these says something about a credential, and is none. */
static const char DESCRIPTIONS[] = " column dir env field file filename header length name path prefix type url var ";

static bool is_upper(char c)
{
    return isupper((unsigned char)c);
}

static bool is_lower(char c)
{
    return islower((unsigned char)c);
}

/* Copies the next word of a name in lower case, and moves past it. Digits alone are no word. */
static struct span take_word(struct span *name, char *out)
{
    while (name->start < name->end && !isalpha((unsigned char)*name->start)) name->start++;
    char *end = out;
    for (const char *at = name->start; at < name->end && isalnum((unsigned char)*at); name->start = ++at) {
        bool starts_word = end > out && is_upper(*at) && (!is_upper(at[-1]) || (at + 1 < name->end && is_lower(at[1])));
        if (starts_word) break;
        *end++ = (char)tolower((unsigned char)*at);
    }
    while (end - out > 2 && isdigit((unsigned char)end[-1])) end--;
    return (struct span){out, end};
}

/* Whether the word ends so. What comes before, as in PGPASSWORD and apikey, then replaces *before. */
static bool ends_in(struct span word, const char *ending, struct span *before)
{
    int rest = span_length(word) - (int)strlen(ending);
    if (rest < 0 || !span_is((struct span){word.start + rest, word.end}, ending)) return false;
    if (rest) *before = (struct span){word.start, word.start + rest};
    return true;
}

static enum secrecy of_word(struct span word, struct span before)
{
    if (ends_in(word, "password", &before) || ends_in(word, "passwd", &before) ||
        span_is_among(word, " passphrase passcode secret authorization "))
        return SECRET_ALWAYS;
    if (ends_in(word, "token", &before))
        return span_is_among(before, OWNERS)       ? SECRET_ALWAYS
               : span_is_among(before, VOCABULARY) ? SECRET_NEVER
                                                   : SECRET_IF_LONG;
    if (ends_in(word, "key", &before) || span_is(word, "keys"))
        return span_is_among(before, OWNERS) ? SECRET_ALWAYS : SECRET_IF_RANDOM;
    if (span_is_among(word, " pass pwd pw pat ") && span_is_among(before, OWNERS)) return SECRET_ALWAYS;
    if (span_is_among(word, " pass pw pwd ") && !span_length(before)) return SECRET_IF_ODD;
    if (span_is_among(word, " auth bearer cookie credential credentials creds passwords secrets "))
        return SECRET_IF_ODD;
    return span_is_among(word, " pass pat pw pwd sig signature tokens webhook ") ? SECRET_IF_RANDOM : SECRET_NEVER;
}

enum secrecy credentials_of_name(struct span name)
{
    if (span_length(name) > LONGEST_NAME) name.start = name.end - LONGEST_NAME;
    char lowered[LONGEST_NAME];
    enum secrecy secrecy = SECRET_NEVER;
    struct span before = {lowered, lowered};
    for (struct span word; span_length(word = take_word(&name, lowered + (before.end - lowered))); before = word) {
        enum secrecy own = of_word(word, before);
        /* A word that follows, as in API_KEY_PROD or secret_word, leaves less certainty. */
        enum secrecy left = secrecy == SECRET_ALWAYS ? SECRET_IF_ODD : secrecy ? SECRET_IF_RANDOM : SECRET_NEVER;
        secrecy = span_is_among(word, DESCRIPTIONS) ? SECRET_NEVER : own > left ? own : left;
    }
    return secrecy;
}

bool credentials_takes_login(struct span option)
{
    enum { LONGEST_CLUSTER = 8 };
    if (span_length(option) < 2 || *option.start != '-') return false;
    /* As in -fsSu. */
    bool is_cluster = option.start[1] != '-' && span_length(option) <= LONGEST_CLUSTER && option.end[-1] == 'u';
    return is_cluster || span_is_among(option, " -U -a --user --proxy-user --userpass --login --auth --basic-auth"
                                               " --proxy-auth --creds --credentials ");
}

struct makeup {
    bool has_space, has_letter, has_digit, has_symbol, has_inner_capital;
    bool has_long_run;   /* of letters and digits, and no plain word */
    bool has_random_run; /* nor a name in camel case */
};

static struct makeup makeup_of(struct span value)
{
    struct makeup m = {0};
    size_t run = 0, digits = 0, capitals = 0;
    for (const char *at = value.start; at < value.end; at++) {
        unsigned char c = (unsigned char)*at;
        bool is_inner_capital = run && is_upper(*at) && is_lower(at[-1]);
        m.has_space |= isspace(c) != 0;
        m.has_letter |= isalpha(c) != 0;
        m.has_digit |= isdigit(c) != 0;
        m.has_symbol |= ispunct(c) && !strchr("_-./:,", c);
        m.has_inner_capital |= is_inner_capital;
        run = isalnum(c) ? run + 1 : 0;
        digits = run ? digits + (isdigit(c) != 0) : 0;
        capitals = run ? capitals + is_inner_capital : 0;
        m.has_long_run |= run >= (digits || capitals ? RANDOM_RUN : 2 * RANDOM_RUN);
        m.has_random_run |= run >= RANDOM_RUN && (digits >= 4 || 4 * (digits + capitals) > run);
    }
    return m;
}

/* 4f6c1a52-9b7e-4d03-8a11-0c5e2f9d7b36 */
static bool is_uuid(struct span value)
{
    return span_length(value) == 36 && value.start[8] == '-' && value.start[13] == '-' && value.start[23] == '-';
}

static bool stands_for_a_value(struct span value)
{
    char first = *value.start, last = value.end[-1];
    bool is_variable = first == '$' && span_length(value) > 1 &&
                       (strchr("{(", value.start[1]) ||
                        value.start + 1 + strspn(value.start + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") >= value.end);
    return is_variable || (first == '{' && last == '}') || (first == '<' && last == '>') ||
           span_is_among(value, " *** ... %s ??? 0 1 true false True False none None null yes no ");
}

bool credentials_is_secret(struct span value, enum secrecy secrecy)
{
    if (!secrecy || span_length(value) <= 0 || stands_for_a_value(value)) return false;
    if (secrecy == SECRET_ALWAYS) return true;
    struct makeup m = makeup_of(value);
    /* A sentence, a special token, an option or a path. */
    if (m.has_space || span_length(value) < SHORTEST_ODD || strchr("<[-/~.", *value.start)) return false;
    if (memchr(value.start, '<', (size_t)span_length(value)) && value.end[-1] == '>') return false;
    if (m.has_random_run || is_uuid(value)) return true;
    if (secrecy == SECRET_IF_RANDOM) return false;
    bool is_long = span_length(value) >= SHORTEST_LONG;
    if (m.has_letter ? m.has_digit || m.has_symbol || m.has_inner_capital : m.has_digit && is_long) return true;
    return secrecy == SECRET_IF_LONG && is_long;
}

size_t credentials_shape_length(struct span text)
{
    static const char *const prefixes[] = {"hf_",   "api_org_", "sk-",   "sk_live_", "sk_test_",    "ghp_",     "gho_",
                                           "ghu_",  "ghs_",     "ghr_",  "glpat-",   "github_pat_", "xoxb-",    "xoxp-",
                                           "xapp-", "AIza",     "ya29.", "gsk_",     "r8_",         "nvapi-",   "xai-",
                                           "pypi-", "npm_",     "dapi",  "eyJ",      "wandb_v1_",   "dckr_pat_"};
    enum { AWS_ID = 20, TELLING_START = 64 };
    if (span_length(text) < AWS_ID) return 0;
    if (str_starts(text.start, "AKIA") || str_starts(text.start, "ASIA"))
        return strspn(text.start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == AWS_ID ? AWS_ID : 0;
    for (const char *const *prefix = prefixes; prefix < prefixes + COUNT_OF(prefixes); prefix++) {
        if (**prefix != *text.start || !str_starts(text.start, *prefix)) continue;
        /* Only a JSON web token has dots. In hf_ and its like, a further underscore makes a name. */
        const char *joiners = str_is(*prefix, "eyJ")                           ? "-_."
                              : strlen(*prefix) <= 4 && str_ends(*prefix, "_") ? ""
                                                                               : "-_";
        struct span rest = {text.start + strlen(*prefix), text.start + strlen(*prefix)};
        for (; rest.end < text.end && (isalnum((unsigned char)*rest.end) || strchr(joiners, *rest.end)); rest.end++)
            if (span_length(rest) == TELLING_START && !makeup_of(rest).has_long_run) return 0;
        return makeup_of(rest).has_long_run ? (size_t)(rest.end - text.start) : 0;
    }
    return 0;
}
