/* markdown.h: writes GitHub's Markdown, for text that leaves the machine.
 *
 * Invariant: whatever a string holds, it shows as that text, without its secrets and home folders. It makes no link,
 * image, tag or mention, and cannot end the span or the block that it is in. */
#ifndef CAULK_MARKDOWN_H
#define CAULK_MARKDOWN_H

#include "base/secrets.h"

struct markdown {
    struct text *out;
    struct secrets secrets;
    struct arena arena;
};

struct markdown markdown_open(struct text *out);
void markdown_close(struct markdown *markdown);

/* These two go on a line that has begun, and cut a long string short. In prose, `code` stays code. */
void markdown_prose(struct markdown *markdown, const char *prose);
void markdown_code(struct markdown *markdown, const char *code);
/* A fenced block after an empty line, with at most so many lines of the text. */
void markdown_block(struct markdown *markdown, const char *language, const char *text, size_t most_lines);

#endif
