/* descendants.h: ends every process beneath this one, which must be their subreaper. */
#ifndef CAULK_DESCENDANTS_H
#define CAULK_DESCENDANTS_H

/* None of them sees another die, so no shell goes on to its next command, and no parent to its error handling. Those
 * that exist to remove shared memory or to filter output are left to do that first. */
void descendants_end(void);

#endif
