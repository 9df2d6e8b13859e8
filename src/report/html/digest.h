/* digest.h: the hash by which the page's security policy names the one script and the one style sheet that may run. */
#ifndef CAULK_HTML_DIGEST_H
#define CAULK_HTML_DIGEST_H

#include "base/text.h"

/* Appends the SHA-256 of the string, in base 64. */
void digest_put(struct text *out, const char *string);

#endif
