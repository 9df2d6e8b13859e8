/* libraries.h: the lines of installed packages, which are at fault where the user's line only calls them. */
#ifndef CAULK_DIAGNOSE_LIBRARIES_H
#define CAULK_DIAGNOSE_LIBRARIES_H

#include "diagnose/evidence.h"

/* The package's line of a site. Its file is NULL if the site has none. */
struct library_line libraries_line(const struct evidence *e, uint64_t site);
/* The same, if it is the package and not the user that passes this keyword. */
struct library_line libraries_line_with(const struct evidence *e, uint64_t site, const char *keyword);

#endif
