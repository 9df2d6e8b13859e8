#include "capture/run/backward.h"

#include "base/util.h"
#include "capture/core/watch.h"
#include "capture/run/attribution.h"
#include "capture/run/census.h"
#include "capture/run/hooks.h"
#include "capture/run/passes.h"
#include "capture/run/requests.h"
#include "capture/run/safe_point.h"
#include "capture/run/schedule.h"
#include "capture/run/sources.h"
#include "capture/run/steps.h"
#include "capture/run/terms.h"
#include "capture/torch/sweep.h"

enum { MAX_EXPLAINED_FAILURES = 3 };

/* The pass that the callbacks below are about. They run with the GIL held throughout. */
static STEP_DATA struct pass pass;

static APART void look_for_terms(void)
{
    struct rec_census head = {.kind = CENSUS_BACKWARD};
    if (!terms_measure(sweep_first_node(pass.roots), &head) || head.terms_bytes < MB) return;
    steps_date(&head);
    if (schedule_extra(&head, false)) steps_flush();
}

static HOT_CODE void before_pass(void)
{
    pass.site = attribution_site_here();
    atomic_store_explicit(&hooks_backward_site, pass.site, memory_order_relaxed);
    sources_backward_began();
    /* At the first, second, fourth call and so on. */
    uint64_t earlier = passes_made_at(pass.site);
    if (RARELY(!(earlier & (earlier + 1))) && layout.reads_graphs) look_for_terms();
    passes_begin(&pass);
}

static void after_second_pass(void)
{
    static int explained;
    if (explained++ >= MAX_EXPLAINED_FAILURES) return;
    struct rec_census head = {.kind = CENSUS_FAILED_PASS};
    passes_explain_failure(&pass, &head);
    steps_date(&head);
    census_take(&head, NULL, NULL);
    steps_flush();
}

static APART bool failed_as_second_pass(void)
{
    if (!PyErr_ExceptionMatches(PyExc_RuntimeError)) return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *args = value && PyExceptionInstance_Check(value) ? ((PyBaseExceptionObject *)value)->args : NULL;
    PyObject *message = args && PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : value;
    const char *text = message && PyUnicode_Check(message) ? PyUnicode_AsUTF8(message) : NULL;
    bool matches = text && strstr(text, "backward through the graph a second time");
    PyErr_Restore(type, value, traceback);
    return matches;
}

static HOT_CODE PyObject *run_backward(PyObject *original, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    hot_prefetch_step();
    /* A reentrant checkpoint starts passes inside a pass. */
    if (RARELY(!watching() || hooks_current_phase() == PHASE_BACKWARD || count < 4 || !PyTuple_Check(args[0])))
        return PyObject_Vectorcall(original, args, (size_t)count, keywords);
    pass = (struct pass){args[0], 0, args[2] == Py_True, args[3] == Py_True};
    attribution_pin_stack();
    safe_point_run(before_pass);
    struct pass this_pass = pass;

    hooks_set_phase(PHASE_BACKWARD);
    PyObject *result = PyObject_Vectorcall(original, args, (size_t)count, keywords);
    hot_prefetch_step();
    attribution_unpin_stack();
    /* With a closure, the optimizer runs the forward and backward passes itself, and then goes on. */
    hooks_set_phase(hooks_in_optimizer ? PHASE_OPTIMIZER : PHASE_FORWARD);
    atomic_store_explicit(&hooks_backward_site, 0, memory_order_relaxed);

    pass = this_pass;
    if (MOSTLY(result))
        safe_point_run(sources_backward_ended);
    else if (failed_as_second_pass())
        safe_point_run(after_second_pass);
    if (result && requests_raise_stop()) Py_CLEAR(result);
    return result;
}

PyObject *backward_wrap(PyObject *original)
{
    static PyMethodDef definition = {"_engine_run_backward", (PyCFunction)(void (*)(void))run_backward,
                                     METH_FASTCALL | METH_KEYWORDS, NULL};
    return PyCFunction_New(&definition, original);
}
