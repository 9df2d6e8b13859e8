/* election.h: a layout that several sets of specimens bear out.
 *
 * In a heap that has been used, a specimen's unwritten bytes may hold a stale value that happens to be the one sought.
 * So no single set is believed. */
#ifndef CAULK_ELECTION_H
#define CAULK_ELECTION_H

#include "capture/cpython/internals.h"

enum election { ELECTION_WON, ELECTION_UNDECIDED, ELECTION_RAISED };

/* Calls `make_specimens` for one set after another. Unless a layout wins, `layout` stays empty. Needs the GIL. */
enum election election_hold(PyObject *make_specimens, uint64_t thread);

#endif
