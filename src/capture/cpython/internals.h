/* internals.h: all that caulk reads of CPython's private structures, for versions 3.10 to 3.14.
 *
 * Nothing here runs Python code or changes an object. A thread may read its own frames without the GIL; everything
 * else needs it. */
#ifndef CAULK_INTERNALS_H
#define CAULK_INTERNALS_H

#include <Python.h>
#include <frameobject.h>
#include <stdbool.h>

#include "capture/cpython/place.h"

/* The interpreter's own frame, not a frame object. */
struct py_frame;

/* name is a str, or NULL. A result other than 0 ends the iteration and is returned. */
typedef int py_visit(PyObject *name, PyObject *value, void *context);

/* frames.c. Each returns NULL at the end of the stack. */
struct py_frame *py_frame_current(void);
struct py_frame *py_frame_top(PyThreadState *thread);
struct py_frame *py_frame_caller(struct py_frame *frame);
struct py_place py_frame_place(struct py_frame *frame);
PyObject *py_frame_globals(struct py_frame *frame);
/* The frame inside a frame object, generator or coroutine, unless it is running or cleared. */
struct py_frame *py_frame_at_rest(PyObject *owner);
/* For the frame object of a task's outermost coroutine, the event loop's frame that last ran it. Else NULL. */
PyObject *py_frame_loop_behind(PyObject *owner);
/* A coroutine's frame, running or not, unless it has ended. */
struct py_frame *py_frame_of_coroutine(PyObject *coroutine);
/* Cells are looked through. */
int py_frame_locals(struct py_frame *frame, py_visit *visit, void *context);
/* Needs no GIL, and the result is then only to be compared. */
PyObject *py_frame_first_argument(struct py_frame *frame);
/* The name of a code object's nth argument or local, and of its nth free variable. */
PyObject *py_code_local(PyCodeObject *code, Py_ssize_t n);
PyObject *py_code_free(PyCodeObject *code, Py_ssize_t n);
/* What the `for` loops around the running instruction keep on the value stack. */
int py_frame_loop_objects(struct py_frame *frame, py_visit *visit, void *context);
/* The variable of the outermost of those loops, or NULL. */
PyObject *py_frame_loop_variable(struct py_frame *frame);

/* stacks.c. All read the calling thread's, and need no GIL. */
/* A hash of each frame's instruction, and of the first argument of each call of `method`. 0 without a frame. */
uint64_t py_stack_fingerprint(const PyCodeObject *method);
/* `room` has PY_STACK_DEPTH places. */
struct py_stack py_stack_read(struct py_place *room);
/* The same for one place. */
struct py_stack py_stack_innermost(struct py_place *room);

/* heap.c */
/* Visits the instance's attributes without making its __dict__. If it has one, sets *dict. */
int py_attributes(PyObject *object, PyObject **dict, py_visit *visit, void *context);
/* Every object that the cycle collector tracks. */
int py_tracked_objects(py_visit *visit, void *context);
bool py_is_collecting(void);
size_t py_dict_size(PyObject *dict);
/* The bytes of its digits. */
size_t py_int_size(const PyObject *number);
/* The bytes in use in Python's small-object heap, which malloc does not see. 0 if unknown. */
uint64_t py_heap_used(void);
/* For a functools.lru_cache wrapper: its dict, and its maxsize or -1. */
PyObject *py_lru_cache(PyObject *wrapper, Py_ssize_t *maxsize);
/* From 3.14, the unfinished asyncio tasks that are written in C, each thread's oldest first. Before that, none. */
void py_native_tasks(py_visit *visit, void *context);

/* tracing.c */
enum py_event { PY_EVENT_LINE, PY_EVENT_RETURN };
/* Called with the GIL in the frame concerned. Returning false says that this code is of no interest. */
typedef bool py_tracer(enum py_event event, void *context);
/* False if a debugger or a coverage tool leaves no room. */
bool py_tracing_start(py_tracer *tracer, void *context);
void py_tracing_stop(void);

#endif
