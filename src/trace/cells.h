/* cells.h: a notebook's cell stands in a trace as a file named "Cell In[3]". */
#ifndef CAULK_CELLS_H
#define CAULK_CELLS_H

#include "base/util.h"

/* What goes between the file and the number: "train.py:4", but "Cell In[3], line 4". */
static inline const char *cells_line_separator(const char *file)
{
    return str_starts(file, "Cell In[") ? ", line " : ":";
}

#endif
