/* gate.h: whether a run may pass in CI.
 *
 * Invariant: it passes only on what was seen. What it was asked about and could not see leaves it undecided. */
#ifndef CAULK_GATE_H
#define CAULK_GATE_H

#include "diagnose/diagnosis.h"
#include "gate/rules.h"
#include "report/terminal.h"

enum { EXIT_GATE_FAILED = 3, EXIT_GATE_UNDECIDED = 4 };

/* From the best to the worst. */
enum gate_outcome { GATE_PASSED, GATE_UNDECIDED, GATE_FAILED };

struct gate_check {
    enum gate_outcome outcome;
    const char *text;
    const struct finding *finding;  /* that fails it, or NULL */
    const struct gate_limit *limit; /* that it is about, or NULL */
    uint64_t peak;                  /* against that limit; 0 if unknown */
    bool is_of_fit;
};

struct gate {
    const struct gate_rules *rules;
    enum gate_outcome outcome;
    VEC(struct gate_check) checks;
    struct arena arena;
};

/* Completes one process's diagnosis with what only its trace knows: folders, the highest points, and comments. */
void gate_read_trace(struct diagnosis *process, const struct trace *trace);

/* Why not all of the run was seen, or NULL. */
const char *gate_gap_in(const struct diagnosis *diagnosis);
/* What a limit of that scope is compared with: the most in any one process, or on any one device. 0 if unknown. */
uint64_t gate_peak(const struct diagnosis *diagnosis, const char *scope);

/* The rules and the diagnosis must outlive the gate. */
struct gate gate_judge(const struct gate_rules *rules, const struct diagnosis *diagnosis);
int gate_exit_status(const struct gate *gate);
bool gate_fails_on(const struct gate *gate, const struct finding *finding);
void gate_free(struct gate *gate);

void gate_text(const struct gate *gate, struct terminal *t);
/* Adds the key "gate" to a finished JSON report. */
void gate_add_to_json(const struct gate *gate, struct text *report);
/* GitHub Actions' workflow commands. `workspace` may be NULL. */
void gate_annotations(const struct gate *gate, const struct diagnosis *diagnosis, const char *workspace,
                      struct text *out);
/* SARIF 2.1.0, likewise. `version` is caulk's own. */
void gate_sarif(const struct gate *gate, const struct diagnosis *diagnosis, const char *workspace, const char *version,
                struct text *out);

#endif
