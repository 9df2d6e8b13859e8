/* credentials.h: tells credentials by their names and by their shapes.
 *
 * In machine learning "token" and "key" mostly mean something else, so a name says only how little a value must look
 * like a secret to be taken for one. */
#ifndef CAULK_CREDENTIALS_H
#define CAULK_CREDENTIALS_H

#include "base/python.h"

/* Which values are secret. Each takes in those before it. */
enum secrecy {
    SECRET_NEVER,     /* eos_token, tokenizer, password_file */
    SECRET_IF_RANDOM, /* key, tokens: a long run of mixed letters and digits */
    SECRET_IF_ODD,    /* anything but words and short numbers */
    SECRET_IF_LONG,   /* token: long words too */
    SECRET_ALWAYS,    /* password, api_key, HF_TOKEN: all but switches and placeholders */
};

static inline enum secrecy secrecy_at_most(enum secrecy secrecy, enum secrecy limit)
{
    return secrecy < limit ? secrecy : limit;
}

/* Takes an option, a variable or a dotted setting, in any case: --api-key, HF_TOKEN, wandb.apiKey. */
enum secrecy credentials_of_name(struct span name);
/* Whether the option takes USER:PASSWORD, as curl's -u does. */
bool credentials_takes_login(struct span option);
bool credentials_is_secret(struct span value, enum secrecy secrecy);
/* The length of the token of a well-known service that the text starts with, or 0. */
size_t credentials_shape_length(struct span text);

#endif
