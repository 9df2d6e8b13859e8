#include "capture/torch/self_test.h"

#include "base/util.h"
#include "capture/torch/layout.h"

/* A layout wins once it has this many votes more than any other. */
enum { LEAD = 3, MAX_SETS = 16 };

struct candidate {
    unsigned char layout[sizeof layout];
    int votes;
};

/* Making the next set lets other threads run, and they must not read by a layout that has yet to win. */
static void examine(PyObject *specimens, uint64_t thread, unsigned char *out)
{
    if (PyDict_Check(specimens)) layout_discover(specimens, thread);
    PyErr_Clear();
    memcpy(out, &layout, sizeof layout);
    memset(&layout, 0, sizeof layout);
}

/* Counts the newest candidate's vote, for the first that is like it. True if that one has won. */
static bool count_vote(struct candidate *candidates, struct candidate *newest)
{
    struct candidate *chosen = candidates;
    while (memcmp(chosen->layout, newest->layout, sizeof layout) != 0) chosen++;
    chosen->votes++;
    for (const struct candidate *other = candidates; other <= newest; other++)
        if (other != chosen && chosen->votes - other->votes < LEAD) return false;
    return chosen->votes >= LEAD;
}

enum self_test self_test_run(PyObject *make_specimens, uint64_t thread)
{
    memset(&layout, 0, sizeof layout);
    struct candidate candidates[MAX_SETS] = {0};
    /* All stay until the end. A set that took another's place would find that one's pointers, and they would fit. */
    PyObject *sets[MAX_SETS] = {0};
    enum self_test outcome = SELF_TEST_UNDECIDED;
    int count = 0;
    for (; count < MAX_SETS && outcome == SELF_TEST_UNDECIDED; count++) {
        sets[count] = PyObject_CallNoArgs(make_specimens);
        if (sets[count]) examine(sets[count], thread, candidates[count].layout);
        if (!sets[count])
            outcome = SELF_TEST_RAISED;
        else if (count_vote(candidates, &candidates[count]))
            outcome = SELF_TEST_PASSED;
    }
    for (int i = 0; i < count; i++) Py_XDECREF(sets[i]);
    if (outcome == SELF_TEST_PASSED) memcpy(&layout, candidates[count - 1].layout, sizeof layout);
    return outcome;
}
