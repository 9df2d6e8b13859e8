#include "report/passage.h"

#include "base/util.h"
#include "base/vec.h"

void passage_put(const struct passage *passage, struct terminal *t)
{
    if (!passage->count) return;
    size_t width = 0;
    vec_each (line, passage) width = max_u64(width, strlen(line->label));
    terminal_end_line(t);
    terminal_paragraph(t, STYLE_BOLD, passage->heading);
    vec_each (line, passage)
        terminal_item(t, STYLE_PLAIN, line->text, STYLE_FRAME, "  %-*s  ", (int)width, line->label);
}
