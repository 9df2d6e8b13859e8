/* view.h: a board laid out as a page, or fitted to a screen. */
#ifndef CAULK_VIEW_H
#define CAULK_VIEW_H

#include "report/top/board.h"

struct view {
    size_t width, height;
    bool colour;
    size_t first_row;  /* how far the table is scrolled; view_screen brings it into range */
    size_t shown_rows; /* set by view_screen */
};

/* Everything, however long. */
void view_page(const struct board *board, struct terminal *t);
/* At most `height` lines of at most `width` columns. */
void view_screen(struct view *view, const struct board *board, struct text *out);

#endif
