/* exits.h: ends the trace of a program that leaves by os._exit, past atexit. */
#ifndef CAULK_EXITS_H
#define CAULK_EXITS_H

void exits_install(void);

#endif
