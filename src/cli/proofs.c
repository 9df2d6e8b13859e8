/* proofs.c: the file holds strings, each with its terminator: the diff, and then a label and a text for each line. */
#include "cli/proofs.h"

#include "base/err.h"
#include "base/folders.h"
#include "base/path.h"
#include "base/util.h"
#include "cli/runs.h"

/* Each must be diagnosed. */
enum { SEARCHED_RUNS = 5 };

static bool is_same(const struct finding *a, const struct finding *b)
{
    const struct location *x = finding_place(a), *y = finding_place(b);
    return a->cause == b->cause && a->folder && b->folder && str_is(a->folder, b->folder) && x->file && y->file &&
           str_is(x->file, y->file) && x->line == y->line && str_is(x->statement, y->statement);
}

static bool has_finding(const char *folder, const struct finding *wanted)
{
    struct diagnosis run;
    if (runs_diagnose(folder, &run, &(struct err){0})) return false;
    bool found = false;
    vec_each (finding, &run.findings) found |= is_same(finding, wanted);
    diagnosis_free(&run);
    return found;
}

static void write_proof(const struct shown_proof *proof, const char *path)
{
    struct text text = {0};
    text_printf(&text, "%s%c", proof->diff, 0);
    vec_each (line, &proof->lines) text_printf(&text, "%s%c%s%c", line->label, 0, line->text, 0);
    (void)folders_put_file(path, &text, 0600, &(struct err){0});
    text_free(&text);
}

void proofs_keep(const struct shown_proof *proof, const struct finding *cured)
{
    struct arena arena = {0};
    const char *folder;
    size_t count = runs_have_cache(&arena) ? SEARCHED_RUNS : 0;
    for (size_t age = 0; age < count && !runs_recent(&arena, age, &folder, &(struct err){0}); age++) {
        if (!has_finding(folder, cured)) continue;
        write_proof(proof, path_join(&arena, folder, PROOF_FILE));
        break;
    }
    arena_free(&arena);
}

/* NULL at the end, which may be torn. */
static const char *take_string(struct text *rest)
{
    const char *string = rest->at;
    size_t size = strlen(string) + 1;
    if (size > rest->count) return NULL;
    rest->at += size;
    rest->count -= size;
    return string;
}

struct shown_proof proofs_read(struct arena *arena, const char *folder)
{
    struct text rest = folders_get_file(arena, path_join(arena, folder, PROOF_FILE), MB);
    struct shown_proof proof = {take_string(&rest)};
    for (const char *label; (label = take_string(&rest));) passage_add(&proof.lines, label, take_string(&rest));
    return proof;
}
