/* beyond_ledger.c: what the kernel saw pile up, where no Python object was found to own it. */
#include "diagnose/causes/causes.h"

#include "diagnose/doubts.h"

void handles_describe(const struct evidence *e, struct finding *finding, const struct handles *handles)
{
    finding->handles = *handles;
    finding_fact(e, finding, "limits", "%s %s%s, %s more than when the rise began", COUNT(handles->count),
                 handles_name(handles), handles->limit ? say(e, " of at most %s", COUNT(handles->limit)) : "",
                 COUNT(handles->risen));
}

struct finding *cause_handles_kept(const struct evidence *e, const struct handles *handles)
{
    static const char *const fixes[] = {
        [HANDLE_DESCRIPTORS] = "close each file, pipe or socket once it has been used; `ls -l /proc/PID/fd` lists them",
        [HANDLE_MAPPINGS] = "close each mapping once it has been used; /proc/PID/maps lists them",
        [HANDLE_THREADS] = "let each thread end, or make one pool before the loop and reuse it",
        [HANDLE_PROCESSES] = "wait for each child, or make one pool before the loop and reuse it",
    };
    struct finding *finding = finding_add(e, SEVERITY_LEAK, "handles-kept");
    finding->title = say(e, "%s pile up", handles_name(handles));
    finding->fix = fixes[handles->kind];
    handles_describe(e, finding, handles);
    return finding;
}

static struct finding *add_unexplained(const struct evidence *e, enum beyond_place place)
{
    static const struct {
        const char *title, *fix;
    } words[] = {
        [BEYOND_PINNED] =
            {"pinned host memory grows, and its holder was not found",
             "look for what keeps the results of pin_memory(), or of copies to the CPU with non_blocking=True"},
        [BEYOND_MAPPED] = {"memory that was mapped with mmap grows, and its holder was not found",
                           "look for code that maps memory in each step, and never unmaps it"},
        [BEYOND_IN_FILES] = {"the files that this process makes in /dev/shm pile up, and they are memory",
                             "remove each file, or unlink() each SharedMemory, once it has been used"},
    };
    struct finding *finding = finding_add(e, SEVERITY_LEAK, "unexplained");
    finding->title = words[place].title;
    finding->fix = words[place].fix;
    return finding;
}

void cause_beyond_ledger(const struct evidence *e, const struct beyond *beyond)
{
    const struct handles *handles = &beyond->handles;
    bool has_handles = handles->risen && !beyond->handles_have_owner;
    bool has_bytes = beyond->bytes.rate > 0 && !beyond->bytes_have_owner;
    struct finding *finding = has_handles && handles->risen >= HANDLES_LEAKED ? cause_handles_kept(e, handles) : NULL;
    if (has_handles && !finding)
        doubts_add_rise(e, say(e, "the number of %s rose by %s", handles_name(handles), COUNT(handles->risen)),
                        fmax(0, (double)e->steps - (double)handles->risen / handles->per_step),
                        HANDLES_LEAKED / handles->per_step);
    if (!has_bytes) return;
    if (!finding) finding = add_unexplained(e, beyond->place);
    finding->bytes = to_u64(beyond->bytes.bytes);
    finding->bytes_per_step = beyond->bytes.rate;
    finding_fact(e, finding, "holds", "%s since step %s, beside what malloc has given out", BYTES(finding->bytes),
                 COUNT(to_u64(beyond->bytes.onset)));
}
