/* secrets_search.h: finds where a text holds secrets, for secrets.c. Spans lie in a terminated text. */
#ifndef CAULK_SECRETS_SEARCH_H
#define CAULK_SECRETS_SEARCH_H

#include "base/credentials.h"
#include "base/vec.h"

/* In no order, and they may overlap. */
struct secret_places {
    VEC(struct span) spans;
    bool failed;
};

/* Adds the value if it is a secret. */
bool secrets_consider(struct secret_places *found, struct span value, enum secrecy secrecy);
/* Adds the password, if the value is USER:PASSWORD. */
void secrets_consider_login(struct secret_places *found, struct span value);
/* In a command, a URL, JSON or a sentence. */
void secrets_search_prose(struct secret_places *found, struct span text);
/* In Python's strings and comments. */
void secrets_search_source(struct secret_places *found, const char *source);

#endif
