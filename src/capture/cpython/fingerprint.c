/* fingerprint.c: a hash of a whole stack, cheap enough for every allocation. It reads the frames, which the interpreter
 * keeps warm, and seldom their code objects, which it does not. */
#include "capture/cpython/private.h"

static inline uint64_t fold(uint64_t hash, uint64_t value)
{
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return (hash << 19 | hash >> 45) + (value ^ value >> 32);
}

/* A freed code object's address may be reused, but hardly along with these. */
static inline uint64_t stamp(const PyCodeObject *code)
{
    return (uintptr_t)code->co_filename + ((uintptr_t)code->co_name << 13) + ((uint64_t)code->co_firstlineno << 47);
}

__attribute__((hot)) uint64_t py_stack_fingerprint(PyThreadState *thread, struct py_stack_part known,
                                                   const PyCodeObject *method)
{
    uint64_t hash = known.fingerprint;
#if PY_MINOR_VERSION == 10
    for (PyFrameObject *frame = thread->frame; frame && frame != (void *)known.top; frame = frame->f_back) {
        hash = fold(fold(hash, (uintptr_t)frame->f_code + ((uint64_t)frame->f_lasti << 47)), stamp(frame->f_code));
        if (frame->f_code == method) hash = fold(hash, (uintptr_t)py_frame_first_argument((struct py_frame *)frame));
    }
#else
#if PY_MINOR_VERSION >= 13
#define INSTRUCTION instr_ptr
    _PyInterpreterFrame *frame = thread->current_frame;
#else
#define INSTRUCTION prev_instr
    _PyInterpreterFrame *frame = thread->cframe->current_frame;
#endif
    for (; frame && frame != (void *)known.top; frame = frame->previous) {
#if PY_MINOR_VERSION == 11
        const uintptr_t *function = (const uintptr_t *)&frame->f_func;
#else
        /* Where C has called the interpreter, there is a frame with no code and no function. */
        if (frame->owner > FRAME_OWNED_BY_FRAME_OBJECT) continue;
        const uintptr_t *function = (const uintptr_t *)&frame->f_funcobj;
#endif
        const PyCodeObject *code = py_frame_place((struct py_frame *)frame).code;
        /* A function's address vouches for its code; its low bit may mark a borrowed reference. Other code, such as a
         * notebook's cell, is freed as soon as it has run. */
        uint64_t witness = frame->f_locals ? stamp(code) : (*function & ~(uintptr_t)1) << 17;
        hash = fold(hash, (uintptr_t)frame->INSTRUCTION + witness);
        if (code == method) hash = fold(hash, (uintptr_t)py_frame_first_argument((struct py_frame *)frame));
    }
#endif
    return hash;
}
