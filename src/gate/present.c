/* present.c: the gate's outcome as text and as JSON. */
#include "gate/gate.h"

#include "base/json.h"
#include "base/util.h"

enum { INDENT = 7 };

static const char *const outcome_names[] = {
    [GATE_PASSED] = "passed", [GATE_UNDECIDED] = "undecided", [GATE_FAILED] = "failed"};

void gate_text(const struct gate *gate, struct terminal *t)
{
    static const enum style styles[] = {
        [GATE_PASSED] = STYLE_GOOD, [GATE_UNDECIDED] = STYLE_WARN, [GATE_FAILED] = STYLE_BAD};
    if (gate->checks.count) terminal_end_line(t);
    vec_each (check, &gate->checks) {
        /* One check that passed must not read as the gate's last word. */
        if (check->outcome == GATE_PASSED && gate->outcome != GATE_PASSED) continue;
        terminal_printf(t, styles[check->outcome], "gate %s", outcome_names[check->outcome]);
        bool is_let_through = check->outcome == GATE_UNDECIDED && !gate_exit_status(gate);
        terminal_put(t, STYLE_PLAIN, is_let_through ? ", which --allow-inconclusive lets pass: " : ": ");
        terminal_wrap(t, STYLE_PLAIN, INDENT, check->text);
        terminal_end_line(t);
    }
}

static void put_check(struct json *json, const struct gate_check *check)
{
    json_open(json, NULL, '{');
    json_string(json, "check", check->is_of_fit ? "must-fit" : check->limit ? "max-peak" : "fail-on");
    json_string(json, "outcome", outcome_names[check->outcome]);
    json_string(json, "text", check->text);
    if (check->limit) {
        json_string(json, "scope", check->limit->scope[0] ? check->limit->scope : "all");
        json_count(json, "limit_bytes", check->limit->bytes);
        json_count(json, "peak_bytes", check->peak);
    }
    json_close(json, '}');
}

void gate_add_to_json(const struct gate *gate, struct text *report)
{
    static const char ending[] = "\n}\n";
    static const char *const levels[] = {[FAIL_ON_NOTHING] = NULL, [FAIL_ON_LEAK] = "leak", [FAIL_ON_WASTE] = "waste"};
    if (!gate_is_on(gate->rules) || !str_ends(text_str(report), ending)) return;
    text_cut(report, report->count - strlen(ending));
    struct json json = {.out = report, .depth = 1, .has_items = true};
    json_open(&json, "gate", '{');
    json_string(&json, "outcome", outcome_names[gate->outcome]);
    json_int(&json, "exit_status", gate_exit_status(gate));
    json_string(&json, "fail_on", levels[gate->rules->fail_on]);
    json_open(&json, "checks", '[');
    vec_each (check, &gate->checks) put_check(&json, check);
    json_close(&json, ']');
    json_close(&json, '}');
    json_close(&json, '}');
}
