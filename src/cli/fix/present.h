/* present.h: what a search found, for people and for programs. */
#ifndef CAULK_FIX_PRESENT_H
#define CAULK_FIX_PRESENT_H

#include "cli/fix/search.h"
#include "report/report_markdown.h"

/* The exit statuses. As with the gate, 2 is trouble and 3 is a fault that stands. */
enum outcome {
    OUTCOME_FIXED,
    OUTCOME_NO_PROVEN_FIX = 3,
    OUTCOME_PARTLY_FIXED,
    OUTCOME_NOTHING_TO_FIX,
    OUTCOME_FIXED_UPSTREAM
};

enum outcome present_outcome(const struct search *search);
/* The diff goes to stdout if `with_diff`, and the rest to stderr. Returns nonzero if stdout cannot be written. */
int present_text(struct search *search, bool with_diff, struct err *err);
/* The last line on stderr: what became of the patch. */
void present_ending(struct search *search, bool was_applied);
void present_json(struct search *search, bool was_applied, struct text *out);
/* For a bug report: that of a package's patch, or else of the user's. Its texts live as long as the search. */
struct shown_proof present_proof(struct search *search);
/* The patches to installed packages, as one diff with the files' own bytes. */
void present_upstream(const struct search *search, struct text *out);

#endif
