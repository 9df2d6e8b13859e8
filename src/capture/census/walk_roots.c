#include "capture/census/walk.h"

#include "capture/census/prune.h"
#include "capture/census/tasks.h"
#include "capture/core/guard.h"

struct roots {
    struct tree *tree;
    bool are_users;
    PyThreadState *thread; /* whose stack is being reached, or NULL */
};

/* Threads that pile up have the same variables, and wait at the same line. The second oldest tells which. */
static void note_where_threads_wait(const struct roots *roots, uint32_t twig)
{
    struct tree *tree = roots->tree;
    if (!twig || TWIG(tree, twig)->count != 2) return;
    uint32_t site = sites_with_package(tree->sites, py_frame_top(roots->thread));
    tree_details(tree, twig)->group.code_site = sites_quote(tree->sites, site);
}

static bool is_second_name(const struct roots *roots, const struct twig *owner, PyObject *object)
{
    return owner->flags & GROUP_SUBJECT || (roots->are_users && !owner->parent && owner->type == Py_TYPE(object));
}

static int reach_root(const struct label *label, PyObject *object, void *context)
{
    struct roots *roots = context;
    struct tree *tree = roots->tree;
    /* __builtins__, __spec__ and their like lead only into the interpreter. */
    if (!tree->beyond && label->edge == EDGE_GLOBAL && label->name && PyUnicode_GET_LENGTH(label->name) > 4 &&
        PyUnicode_READ_CHAR(label->name, 0) == '_' && PyUnicode_READ_CHAR(label->name, 1) == '_' &&
        PyUnicode_READ_CHAR(label->name, PyUnicode_GET_LENGTH(label->name) - 1) == '_')
        return 0;
    if (session_owns(tree->session, label, object)) return 0;
    size_t before = tree->twigs.count;
    uint32_t owner = tree_owner(tree, object);
    if (!owner && tree->beyond) {
        walk_reserve(tree, object);
    } else if (!owner) {
        walk_reach(tree, 0, label, object);
        if (roots->thread && label->edge != EDGE_GLOBAL) note_where_threads_wait(roots, tree_owner(tree, object));
    } else if (is_second_name(roots, TWIG(tree, owner), object)) {
        /* A second name for the same object must be dropped too before that is freed. */
        uint32_t alias = tree_child(tree, 0, label, Py_TYPE(object));
        tree_link(tree, alias, owner, &(struct label){.edge = EDGE_INNER}, 1);
    }
    if (tree->twigs.count > before && roots->are_users) TWIG(tree, before)->flags |= GROUP_NAMED;
    return tree->partial;
}

static int reach_session_root(const struct label *label, PyObject *object, void *context)
{
    struct tree *tree = ((struct roots *)context)->tree;
    size_t before = tree->twigs.count;
    reach_root(label, object, context);
    if (tree->twigs.count > before) TWIG(tree, before)->flags |= GROUP_SESSION;

    return tree->partial;
}

/* The shell has copies of everything, and a traceback leads back to it, so it is kept for last. */
static void reach_session(struct roots *roots)
{
    struct tree *tree = roots->tree;
    PyObject *shell = tree->session->shell;
    bool is_deferred = shell && tree_claim_object(tree, shell, tree->interpreter);
    session_results(tree->session, reach_session_root, roots);
    walk_drain(tree);
    session_places(tree->session, reach_session_root, roots);
    walk_drain(tree);
    if (is_deferred) tree_set_mark(tree, shell, MARK_NONE);
    if (is_deferred) reach_session_root(&(struct label){.edge = EDGE_GLOBAL, .text = SESSION_SHELL}, shell, roots);
    walk_drain(tree);
}

/* False if they have been reached before. */
static bool reach_globals(struct roots *roots, PyObject *globals)
{
    /* Marked, so that a reference to the dict itself does not lead to its variables a second time. */
    if (!tree_claim_object(roots->tree, globals, roots->tree->interpreter)) return false;
    edges_of_globals(globals, reach_root, roots);
    return true;
}

static void reach_user_modules(struct roots *roots)
{
    library_modules *libraries = roots->tree->library_modules;
    PyObject *name, *module;
    for (Py_ssize_t at = 0; PyDict_Next(PyImport_GetModuleDict(), &at, &name, &module);) {
        uint64_t identity = hash_mix((uintptr_t)name, (uintptr_t)module);
        guard_need(vec_reserve(libraries, (size_t)at + 1));
        if (libraries->at[at] == identity || !PyModule_Check(module)) continue;
        if (shapes_is_user_module(PyModule_GetDict(module)))
            reach_globals(roots, PyModule_GetDict(module));
        else if (shapes_module_file(PyModule_GetDict(module)))
            libraries->at[at] = identity;
    }
}

/* Outermost first: those names last the longest, so paths stay the same from one census to the next. */
static void reach_stack(struct roots *roots, struct py_frame *top, enum edge edge)
{
    struct py_frame *frames[256];
    size_t depth = 0;
    for (struct py_frame *frame = top; frame; frame = py_frame_caller(frame))
        if (sites_frame_is_user(roots->tree->sites, frame) == roots->are_users)
            frames[depth++ % COUNT_OF(frames)] = frame;
    for (size_t n = 0; n < min_u64(depth, COUNT_OF(frames)); n++) {
        struct py_frame *frame = frames[(depth - 1 - n) % COUNT_OF(frames)];
        if (roots->are_users) reach_globals(roots, py_frame_globals(frame));
        edges_of_running_frame(frame, edge, reach_root, roots);
    }
}

static PyThreadState *oldest_thread(void)
{
    PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    while (thread->next) thread = thread->next;
    return thread;
}

static void reach_stacks(struct roots *roots, enum edge edge)
{
    for (roots->thread = oldest_thread(); roots->thread; roots->thread = roots->thread->prev)
        reach_stack(roots, py_frame_top(roots->thread), edge);
}

/* In the order of their ages, so that paths do not depend on which task is running. */
static void reach_first_tasks(struct roots *roots)
{
    struct coroutines coroutines;
    tasks_list_first(&coroutines);
    if (!coroutines.count) return;
    struct py_frame *around_loop = py_frame_top(oldest_thread());
    for (struct py_frame *frame = around_loop; frame; frame = py_frame_caller(frame))
        if (py_frame_place(frame).code->co_flags & CO_COROUTINE) around_loop = py_frame_caller(frame);
    reach_stack(roots, around_loop, EDGE_LOCAL);
    for (size_t i = 0; i < coroutines.count; i++) {
        struct py_frame *frame = py_frame_of_coroutine(coroutines.at[i]);
        if (sites_frame_is_user(roots->tree->sites, frame))
            edges_of_running_frame(frame, EDGE_LOCAL, reach_root, roots);
    }
}

/* By the time that a failure reaches a safe point its frames have ended, but the traceback still has their locals. */
static void reach_failed_frames(struct roots *roots, enum edge edge)
{
    PyObject *type, *value, *traceback;
    PyErr_GetExcInfo(&type, &value, &traceback);
    PyObject *exception = value && PyExceptionInstance_Check(value) ? value : PySys_GetObject("last_value");
    /* The thread's own references remain. */
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    if (edge != EDGE_LOCAL || !exception || !PyExceptionInstance_Check(exception)) return;
    traceback = ((PyBaseExceptionObject *)exception)->traceback;
    for (; traceback && PyTraceBack_Check(traceback);
         traceback = (PyObject *)((PyTracebackObject *)traceback)->tb_next) {
        struct py_frame *frame = py_frame_at_rest((PyObject *)((PyTracebackObject *)traceback)->tb_frame);
        if (frame && sites_frame_is_user(roots->tree->sites, frame) == roots->are_users)
            edges_of_running_frame(frame, edge, reach_root, roots);
    }
}

void walk_from_user(struct tree *tree, bool after_failure)
{
    tree->interpreter = tree_child(tree, 0, &(struct label){.edge = EDGE_NATIVE, .text = "interpreter"}, &PyType_Type);
    tree_claim_object(tree, PyImport_GetModuleDict(), tree->interpreter);
    struct roots roots = {tree, true};
    PyObject *main = PyDict_GetItemString(PyImport_GetModuleDict(), "__main__");
    if (main && PyModule_Check(main) && shapes_is_user_module(PyModule_GetDict(main)))
        reach_globals(&roots, PyModule_GetDict(main));
    reach_user_modules(&roots);
    reach_first_tasks(&roots);
    /* A path from a name beats one from a loop's iterator, and any path in the user's code beats a library's. */
    for (int round = 0; round < 4; round++) {
        roots.are_users = round < 2;
        reach_stacks(&roots, round % 2 ? EDGE_LOOP : EDGE_LOCAL);
        if (after_failure) reach_failed_frames(&roots, round % 2 ? EDGE_LOOP : EDGE_LOCAL);
        walk_drain(tree);
        if (round == 1) reach_session(&roots);
    }
}

static int reach_reserved(const struct label *label, PyObject *object, void *context)
{
    struct tree *tree = context;
    if (tree_mark(tree, object) != MARK_RESERVED || session_owns(tree->session, label, object)) return 0;
    tree_set_mark(tree, object, MARK_NONE);
    walk_reach(tree, 0, label, object);
    return tree->partial;
}

/* The user's modules still have their __spec__ and the like, which would else seem held by native code. */
static int reach_rest(const struct label *label, PyObject *object, void *context)
{
    struct tree *tree = context;
    if (!session_owns(tree->session, label, object)) walk_reserve(tree, object);
    return reach_reserved(label, object, context);
}

/* One module at a time, so that its small twigs can go before the next module's come. What has a name in any module is
 * reserved first, and so keeps that name. */
void walk_from_libraries(struct tree *tree)
{
    tree->beyond = true;
    PyObject *name, *module;
    for (Py_ssize_t at = 0; PyDict_Next(PyImport_GetModuleDict(), &at, &name, &module);)
        if (PyModule_Check(module) && reach_globals(&(struct roots){tree, false}, PyModule_GetDict(module)))
            guard_need(vec_add(&tree->libraries, PyModule_GetDict(module)));
    vec_each (globals, &tree->libraries) {
        size_t first = tree->twigs.count;
        edges_of_globals(*globals, reach_reserved, tree);
        walk_objects(tree);
        if (tree->partial) return;
        prune_twigs(tree, first);
    }
    for (Py_ssize_t at = 0; PyDict_Next(PyImport_GetModuleDict(), &at, &name, &module);)
        if (PyModule_Check(module) && shapes_is_user_module(PyModule_GetDict(module)))
            edges_of_globals(PyModule_GetDict(module), reach_rest, tree);
    walk_drain(tree);
}
