/* secrets_source.c: follows which name each string of Python source is given to. */
#include "base/secrets_search.h"

#include "base/util.h"

/* What is known inside one pair of brackets, or outside all. */
struct scope {
    enum secrecy target;  /* of what the running expression is assigned to */
    enum secrecy pending; /* of a name whose annotation is running */
    enum secrecy subject; /* of a string that an argument began with: add_argument("--api-key", default=...) */
    bool is_header;       /* the next colon ends an `if` or its like */
    bool is_direct;       /* the next string is the value itself, and no key or argument on the way to it */
};

enum { MAX_SCOPES = 32 };

struct reading {
    struct secret_places *found;
    struct scope scopes[MAX_SCOPES];
    size_t depth;
    struct token last;  /* before the current one, not counting a closing `]` */
    enum secrecy named; /* by `last` */
};

static struct scope *scope_of(struct reading *r)
{
    return &r->scopes[min_u64(r->depth, MAX_SCOPES - 1)];
}

static enum secrecy indirect(enum secrecy secrecy)
{
    return secrecy_at_most(secrecy, secrecy == SECRET_IF_LONG ? SECRET_IF_RANDOM : SECRET_IF_ODD);
}

/* As an environment variable's name is. */
static bool is_capitals(struct span text)
{
    return text.start + strspn(text.start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_3") == text.end;
}

/* The fields of an f-string are code, of which only a quoted part can be a secret. */
static void search_formatted(struct secret_places *found, struct span body)
{
    size_t kept = found->spans.count;
    secrets_search_prose(found, body);
    for (size_t i = kept; i < found->spans.count; i++) {
        struct span place = found->spans.at[i];
        const char *brace = place.start + strcspn(place.start, "{}");
        bool is_in_field = brace < body.end && *brace == '}';
        if (brace >= place.end && (!is_in_field || strchr("'\"", place.start[-1]))) found->spans.at[kept++] = place;
    }
    found->spans.count = kept;
}

static void read_literal(struct reading *r, struct token token)
{
    struct scope *scope = scope_of(r);
    struct span next = python_token(token.text.end).text;
    /* Not a separator whose method is called, nor the name of the variable that holds the value. */
    bool is_value = scope->is_direct && !span_is(next, ".");
    enum secrecy secrecy = is_value ? scope->target : indirect(scope->target);
    bool is_name = !is_value && is_capitals(token.body);
    if (token.has_fields)
        search_formatted(r->found, token.body);
    else if (is_name || !secrets_consider(r->found, token.body, secrecy))
        secrets_search_prose(r->found, token.body);
}

static void expect_value(struct scope *scope, enum secrecy own, enum secrecy outer)
{
    *scope =
        (struct scope){own > indirect(outer) ? own : indirect(outer), .subject = scope->subject, .is_direct = true};
}

/* getenv("HF_TOKEN", "V") and ["--api-key", "V"] give a value, but a list of names or of options does not. */
static void read_comma(struct reading *r, struct token token)
{
    struct scope *scope = scope_of(r);
    enum secrecy own = r->last.kind == TOKEN_STRING ? r->named : SECRET_NEVER;
    bool takes_login = r->last.kind == TOKEN_STRING && credentials_takes_login(r->last.body);
    if (own || takes_login) {
        struct token next = python_token(token.text.end);
        while (next.kind == TOKEN_NEWLINE) next = python_token(next.text.end);
        if (takes_login && next.kind == TOKEN_STRING && !next.has_fields) secrets_consider_login(r->found, next.body);
        bool is_option = *r->last.body.start == '-';
        bool is_value = next.kind == TOKEN_STRING && *next.body.start != '-' && !is_capitals(next.body);
        if (own && is_option) scope->subject = own;
        if (own && (!is_value || !(is_option || is_capitals(r->last.body)))) own = SECRET_IF_RANDOM;
    }
    expect_value(scope, own, scope > r->scopes ? scope[-1].target : SECRET_NEVER);
}

static void read_operator(struct reading *r, struct token token)
{
    struct scope *scope = scope_of(r);
    if (token.nesting > 0) {
        /* Brackets that only group or list keep the value direct. */
        struct scope inner = {.target = scope->target, .is_direct = scope->is_direct && *token.text.start != '{'};
        scope->is_direct = false;
        r->depth++;
        *scope_of(r) = inner;
    } else if (token.nesting < 0) {
        r->depth -= r->depth > 0;
    } else if (span_is_among(token.text, " , ; ")) {
        read_comma(r, token);
    } else if (span_is(token.text, ":") && r->last.kind != TOKEN_STRING) {
        *scope = (struct scope){.pending = scope->is_header ? SECRET_NEVER : r->named, .subject = scope->subject};
    } else if (span_is_among(token.text, " == != ")) {
        expect_value(scope, r->named == SECRET_ALWAYS ? r->named : indirect(r->named), SECRET_NEVER);
    } else if (span_is_among(token.text, " = := : ")) {
        enum secrecy own = span_is(r->last.text, "default") ? scope->subject : r->named;
        expect_value(scope, own > scope->pending ? own : scope->pending, scope->target);
    } else {
        scope->is_direct = false;
    }
}

/* Few names are followed by a value, and telling what a name means costs more than looking ahead. */
static enum secrecy named_by(struct token token)
{
    char next = *python_token(token.text.end).text.start;
    if (token.kind == TOKEN_NAME && strchr(":=!", next)) return credentials_of_name(token.text);
    if (token.kind != TOKEN_STRING || !strchr(":],", next)) return SECRET_NEVER;
    bool is_name = token.body.start + strcspn(token.body.start, " =/\n'\"") >= token.body.end;
    return is_name ? credentials_of_name(token.body) : SECRET_NEVER;
}

void secrets_search_source(struct secret_places *found, const char *source)
{
    struct reading r = {.found = found};
    for (struct token token = python_token(source); token.kind != TOKEN_END; token = python_token(token.text.end)) {
        if (token.kind == TOKEN_COMMENT) secrets_search_prose(found, token.text);
        if (token.kind == TOKEN_NEWLINE && !r.depth) r.scopes[0] = (struct scope){0};
        if (token.kind == TOKEN_COMMENT || token.kind == TOKEN_NEWLINE) continue;
        if (token.kind == TOKEN_STRING)
            read_literal(&r, token);
        else if (token.kind == TOKEN_OPERATOR)
            read_operator(&r, token);
        else
            scope_of(&r)->is_direct = span_is_among(token.text, " or else ");
        if (token.kind == TOKEN_NAME && span_is_among(token.text, " if elif while for with "))
            scope_of(&r)->is_header = true;
        if (span_is(token.text, "]")) continue;
        r.last = token;
        r.named = named_by(token);
    }
}
