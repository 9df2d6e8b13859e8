#include "capture/run/backward.h"

#include "base/lasting.h"
#include "base/util.h"
#include "capture/core/watch.h"
#include "capture/run/attribution.h"
#include "capture/run/census.h"
#include "capture/run/hooks.h"
#include "capture/run/passes.h"
#include "capture/run/safe_point.h"
#include "capture/run/schedule.h"
#include "capture/run/sources.h"
#include "capture/run/steps.h"
#include "capture/run/stop.h"
#include "capture/run/terms.h"
#include "capture/torch/sweep.h"

enum { MAX_EXPLAINED_FAILURES = 3 };

static LASTING PyMethodDef *original, stand_in;
static LASTING bool is_installed;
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

static PyObject *run_original(PyObject *engine, PyObject *args, PyObject *keywords)
{
    return ((PyCFunctionWithKeywords)(void (*)(void))original->ml_meth)(engine, args, keywords);
}

static HOT_CODE PyObject *run_backward(PyObject *engine, PyObject *args, PyObject *keywords)
{
    hot_prefetch_step();
    /* A reentrant checkpoint starts passes inside a pass. */
    if (RARELY(!watching() || hooks_current_phase() == PHASE_BACKWARD || PyTuple_GET_SIZE(args) < 4 ||
               !PyTuple_Check(PyTuple_GET_ITEM(args, 0))))
        return run_original(engine, args, keywords);
    pass = (struct pass){PyTuple_GET_ITEM(args, 0), 0, PyTuple_GET_ITEM(args, 2) == Py_True,
                         PyTuple_GET_ITEM(args, 3) == Py_True};
    attribution_pin_stack();
    safe_point_run(before_pass);
    struct pass this_pass = pass;

    hooks_set_phase(PHASE_BACKWARD);
    PyObject *result = run_original(engine, args, keywords);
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
    if (result) stop_if_due();
    return result;
}

bool backward_hook(PyObject *descriptor)
{
    if (!Py_IS_TYPE(descriptor, &PyMethodDescr_Type)) return false;
    PyMethodDef **definition = &((PyMethodDescrObject *)descriptor)->d_method;
    if ((*definition)->ml_flags != (METH_VARARGS | METH_KEYWORDS)) return false;
    /* Someone else's stand-in may lie over ours, which then stays, and passes calls through. */
    if (is_installed) return true;
    original = *definition;
    stand_in = *original;
    stand_in.ml_meth = (PyCFunction)(void (*)(void))run_backward;
    *definition = &stand_in;
    return is_installed = true;
}

void backward_unhook(PyObject *descriptor)
{
    if (!Py_IS_TYPE(descriptor, &PyMethodDescr_Type) || ((PyMethodDescrObject *)descriptor)->d_method != &stand_in)
        return;
    ((PyMethodDescrObject *)descriptor)->d_method = original;
    is_installed = false;
}
