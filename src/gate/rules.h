/* rules.h: what the gate is asked to check, from the text of its options. */
#ifndef CAULK_GATE_RULES_H
#define CAULK_GATE_RULES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct err;

enum { MAX_GATE_LIMITS = 16 };

enum fail_on { FAIL_ON_NOTHING, FAIL_ON_LEAK, FAIL_ON_WASTE };

struct gate_limit {
    char scope[16]; /* "" for all in use, "tensors", a kind of device such as "cuda", or one such as "cuda:1" */
    uint64_t bytes;
};

struct gate_rules {
    enum fail_on fail_on;
    struct gate_limit limits[MAX_GATE_LIMITS];
    size_t limit_count;
    bool must_fit, allows_inconclusive;
};

/* The values of --fail-on and --max-peak. Each adds to what was asked before. */
int gate_add_fail_on(struct gate_rules *rules, const char *text, struct err *err);
int gate_add_limit(struct gate_rules *rules, const char *text, struct err *err);
bool gate_is_on(const struct gate_rules *rules);

#endif
