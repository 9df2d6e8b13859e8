#include "gate/rules.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "base/err.h"
#include "base/size.h"
#include "base/util.h"

static bool is_word(const char *text, size_t length, const char *plural)
{
    return length + 1 >= strlen(plural) && !strncasecmp(text, plural, length);
}

int gate_add_fail_on(struct gate_rules *rules, const char *text, struct err *err)
{
    const char *at = text;
    do {
        size_t length = strcspn(at, ", ");
        enum fail_on level = is_word(at, length, "leaks")    ? FAIL_ON_LEAK
                             : is_word(at, length, "wastes") ? FAIL_ON_WASTE
                                                             : FAIL_ON_NOTHING;
        if (!level) return err_set(err, -EINVAL, "--fail-on takes leak or waste, not '%s'", text);
        if (level > rules->fail_on) rules->fail_on = level;
        at += length + strspn(at + length, ", ");
    } while (*at);
    return 0;
}

static bool is_scope(const char *scope)
{
    static const char *const kinds[] = {"cuda", "xpu", "mps", "hip"};
    size_t length = strcspn(scope, ":");
    const char *index = scope + length;
    bool is_index_good = !index[0] || (index[1] && !index[1 + strspn(index + 1, "0123456789")]);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (length == strlen(kinds[i]) && str_starts(scope, kinds[i])) return is_index_good;
    return str_is(scope, "tensors");
}

int gate_add_limit(struct gate_rules *rules, const char *text, struct err *err)
{
    if (rules->limit_count == MAX_GATE_LIMITS)
        return err_set(err, -E2BIG, "--max-peak may be given %d times at most", MAX_GATE_LIMITS);
    struct gate_limit limit = {""};
    const char *equals = strchr(text, '=');
    for (size_t i = 0; equals && text + i < equals && i + 1 < sizeof limit.scope; i++)
        limit.scope[i] = (char)tolower((unsigned char)text[i]);
    if (equals && !is_scope(limit.scope))
        return err_set(err, -EINVAL, "--max-peak takes SIZE, tensors=SIZE, cuda=SIZE or cuda:N=SIZE, not '%s'", text);
    struct err cause;
    if (size_parse(equals ? equals + 1 : text, &limit.bytes, &cause))
        return err_set(err, -EINVAL, "--max-peak: %s", cause.message);
    rules->limits[rules->limit_count++] = limit;
    return 0;
}

bool gate_is_on(const struct gate_rules *rules)
{
    return rules->fail_on || rules->limit_count || rules->must_fit;
}
