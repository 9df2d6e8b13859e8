/* table.h: the live view's table of processes. */
#ifndef CAULK_TABLE_H
#define CAULK_TABLE_H

#include "report/top/board.h"

/* Writes a line of headings, and a line for each row. Columns that do not fit the terminal's width are left out. */
void table_put(const struct board *board, struct terminal *t);

#endif
