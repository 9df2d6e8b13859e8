/* handles_kept.c: descriptors, mappings, threads or processes pile up, and no Python object was found to own them. */
#include "diagnose/causes/causes.h"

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
