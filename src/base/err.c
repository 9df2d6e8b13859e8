#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int err_set(struct err *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    return code;
}

int err_errno(struct err *err, const char *format, ...)
{
    int code = errno ? errno : EIO;
    char doing[sizeof err->message - 128];
    va_list args;
    va_start(args, format);
    vsnprintf(doing, sizeof doing, format, args);
    va_end(args);
    return err_set(err, -code, "%s: %s", doing, strerror(code));
}
