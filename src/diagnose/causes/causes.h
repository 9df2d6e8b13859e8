/* causes.h: the rules, one file for each cause. */
#ifndef CAULK_CAUSES_H
#define CAULK_CAUSES_H

#include "diagnose/beyond.h"
#include "diagnose/contents.h"

/* Below this many bytes a step, growth is at most a note. History is held to a stricter standard than data. */
enum { LEAST_LEAK_RATE = 700, LEAST_STRUCTURAL_RATE = 256 };
/* A history of metrics is expected, up to some 400 Python numbers a step. */
enum { LEAST_NUMBERS_RATE = 16000 };

/* Rules about one holder, in the order in which they are asked. Each returns its finding, or NULL if the holder is not
 * its kind. The caller decides whether the finding stands. */
typedef struct finding *holder_rule(const struct evidence *e, const struct contents *c);
holder_rule cause_hooks_piled, cause_models_kept, cause_objects_that_capture, cause_graph_chained, cause_graph_stored,
    cause_storage_pinned, cause_tensors_stored, cause_numbers_stored, cause_objects_stored;
/* The note for a holder whose rise is bounded or small. */
void cause_bounded_rise(const struct evidence *e, const struct contents *c);

/* Rules about the whole run. */
void cause_second_backward(const struct evidence *e);
void cause_graph_retained(const struct evidence *e);
/* True if it found such a sum in a forward pass that never came to its backward pass. */
bool cause_summed_terms(const struct evidence *e);
void cause_last_step_kept(const struct evidence *e, const struct rec_anatomy *anatomy);
void cause_worker_copies(const struct evidence *e);
void cause_left_behind(const struct evidence *e);
void cause_gradients_uncleared(const struct evidence *e);
void cause_graph_unused(const struct evidence *e);
void cause_storage_pinned_for_good(const struct evidence *e);
void cause_optimizer_state(const struct evidence *e);
/* Memory that no name reaches. The first returns the bytes a step, outside the tensor ledger, that it explains. */
double cause_cycles(const struct evidence *e);
void cause_native_growth(const struct evidence *e, const struct holders *holders, double explained);
/* What the kernel saw rise, where no holder owns it. */
void cause_beyond_ledger(const struct evidence *e, const struct beyond *beyond);
struct finding *cause_handles_kept(const struct evidence *e, const struct handles *handles);
void handles_describe(const struct evidence *e, struct finding *finding, const struct handles *handles);
/* Growth of the total that all other rules have let pass. */
void cause_unexplained(const struct evidence *e, const struct holders *holders, double explained);
void cause_heap_fragmented(const struct evidence *e, const struct holders *holders);
/* After all the others: lists the devices, and adds their findings. Where the fastest leak is on a device, makes the
 * forecast that device's. */
void cause_devices(const struct evidence *e);

/* "151,500 graph nodes and 2.0 MB of tensors" */
const char *graph_summary(const struct evidence *e, const struct amounts *amounts);

#endif
