/* shrink_trace.c: copies a trace without most of the records that its diagnosis does not need.
 *
 * A recorded trace has 40 to 300 kB, and most changes to so much change nothing. usage: shrink_trace FROM TO */
#include <fcntl.h>
#include <stdio.h>

#include "base/err.h"
#include "base/file.h"
#include "base/util.h"
#include "diagnose/inspect/inspection.h"
#include "draft.h"

enum { TRIES = 1200 };

static uint64_t with_text(uint64_t hash, const char *text)
{
    return hash_mix(hash, text ? hash_bytes(text, strlen(text)) : 0);
}

/* A hash of what must stay: the verdict, the shape of each finding and of an answer to `why`, and records of each type.
 */
static uint64_t gist_of(const struct text *file)
{
    struct trace trace;
    struct diagnosis diagnosis;
    if (trace_parse(&trace, text_str(file), file->count, "seed", &(struct err){0})) return 0;
    diagnosis_of_process(&diagnosis, &trace, NULL);
    uint64_t gist = hash_mix(diagnosis.verdict, diagnosis.ended);
#define WITH_TYPE(number, tag, name, plural) gist = hash_mix(gist, min_u64(trace.plural.count, 2));
    TRACE_RECORDS(WITH_TYPE)
    vec_each (finding, &diagnosis.findings) {
        gist = with_text(with_text(hash_mix(gist, finding->fact_count), cause_name(finding->cause)), finding->fix);
        gist = with_text(with_text(gist, finding->kept_at.code), finding->holders[0]);
    }
    if (trace.censuses.count) {
        struct inspection why;
        inspection_of(&why, &trace);
        gist = hash_mix(hash_mix(gist, why.routes.count), why.sharers.count);
        inspection_free(&why);
    }
    diagnosis_free(&diagnosis);
    trace_free(&trace);
    return gist;
}

int main(int count, char **args)
{
    struct text best = {0};
    struct err err = {"usage: shrink_trace FROM TO"};
    int result = count == 3 ? file_read(args[1], SIZE_MAX, &best, &err) : -1;
    uint64_t gist = gist_of(&best);
    for (uint64_t i = 0; i < TRIES && !result; i++) {
        struct draft draft = draft_read(best.at, best.count, i << 24);
        struct text thinner = {0};
        const struct entry *entry = draft_pick(&draft);
        /* Groups come first, because they make each try slow. */
        if (entry) draft_thin(&draft, i % 3 ? entry->frame.type : RECORD_GROUP);
        draft_write(&draft, &thinner);
        draft_free(&draft);
        if (thinner.count < best.count && gist_of(&thinner) == gist) {
            text_cut(&best, 0);
            text_add(&best, thinner.at, thinner.count);
        }
        text_free(&thinner);
    }
    if (!result) result = file_write(args[2], O_CREAT | O_TRUNC, 0600, best.at, best.count, &err);
    if (result) fprintf(stderr, "%s\n", err.message);
    text_free(&best);
    return result != 0;
}
