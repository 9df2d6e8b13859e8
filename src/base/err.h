/* err.h: a failure described in words. Callers add context, and only the top level prints. */
#ifndef CAULK_ERR_H
#define CAULK_ERR_H

struct err {
    char message[1024];
};

/* Returns code, a negative errno. */
int err_set(struct err *err, int code, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Describes the current errno after the formatted text, and returns its negative. */
int err_errno(struct err *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
