/* self_test.h: finds a layout that several sets of specimens bear out.
 *
 * In a heap that has been used, a specimen's unwritten bytes may hold a stale value that happens to be the one sought.
 * So no single set is believed. */
#ifndef CAULK_SELF_TEST_H
#define CAULK_SELF_TEST_H

#include "capture/cpython/internals.h"

enum self_test { SELF_TEST_PASSED, SELF_TEST_UNDECIDED, SELF_TEST_RAISED };

/* Calls `make_specimens` for one set after another. Unless a layout wins, `layout` stays empty. Needs the GIL. */
enum self_test self_test_run(PyObject *make_specimens, uint64_t thread);

#endif
