/* highest.c: the highest points of a process's whole life. The diagnosis's own peak is that of the steps. */
#include "gate/gate.h"

#include "base/util.h"
#include "gate/accept.h"

/* A spike of arrays or Python objects inside a step shows only in the kernel's high-water mark. That also has the
 * libraries and what malloc keeps free, which are taken off at their most. */
static uint64_t estimate_spike(const struct trace *trace, uint64_t seen)
{
    enum { LEAST_SPIKE = 32000000 };
    uint64_t overhead = 0, peak = trace->ends.count ? vec_last(&trace->ends)->peak_resident : 0;
    vec_each (sample, &trace->samples)
        if (rec_sample_has_heaps(sample))
            overhead = max_u64(overhead,
                               excess(sample->resident, sample->tensors_in_malloc + rec_sample_beside_tensors(sample)));
    return overhead && excess(peak, overhead) > seen + LEAST_SPIKE ? peak - overhead : 0;
}

/* The heaps are read at steps and at the end, so a peak of tensors is paired with the latest reading before it. */
static struct highest measure(const struct trace *trace)
{
    uint64_t beside = 0, unsampled = 0;
    struct highest highest = {0};
    vec_each (sample, &trace->samples) {
        if (rec_sample_has_heaps(sample)) beside = rec_sample_beside_tensors(sample);
        highest.tensors = max_u64(highest.tensors, sample->tensor_peak);
        highest.in_use = max_u64(highest.in_use, sample->tensor_peak + beside);
    }
    vec_each (end, &trace->ends) {
        if (!beside) beside = end->beside_tensors;
        highest.tensors = max_u64(highest.tensors, end->tensor_peak);
        highest.in_use = max_u64(highest.in_use, max_u64(end->tensor_peak + beside, end->in_use));
    }
    vec_each (census, &trace->censuses) unsampled = max_u64(unsampled, census->head.tensor_bytes);
    vec_each (anatomy, &trace->anatomies) unsampled = max_u64(unsampled, anatomy->bytes);
    if (unsampled > highest.tensors) {
        highest.tensors = unsampled;
        highest.in_use = max_u64(highest.in_use, unsampled + beside);
    }
    highest.has_heaps = beside > 0;
    highest.by_kernel = estimate_spike(trace, highest.in_use);
    return highest;
}

void gate_read_trace(struct diagnosis *process, const struct trace *trace)
{
    const char *folder = arena_printf(&process->arena, "%s", trace_string(trace, trace->process.folder));
    vec_each (finding, &process->findings) finding->folder = folder;
    struct growth *growth = &process->growth;
    if (!trace->snapshot) growth->highest = measure(trace);
    growth->highest.in_use = max_u64(growth->highest.in_use, growth->peak_in_use);
    accept_by_comments(process, trace);
}
