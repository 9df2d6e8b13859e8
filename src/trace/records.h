/* records.h: what a trace can say. docs/formats.md describes the bytes.
 *
 * Every record is a struct of at most 64 uint64_t fields. Fields and record types may be added at the end, and are
 * never moved or removed: a field that an older trace lacks reads as 0, which always means "none" or "unknown".
 * A field marked "string" or "site" holds the number of an earlier record of that type, counted from 1. */
#ifndef CAULK_RECORDS_H
#define CAULK_RECORDS_H

#include <stdbool.h>
#include <stdint.h>

#define TRACE_MAGIC "CAULKTRC"
#define TRACE_SUFFIX ".caulk"
/* Files beside the traces, each with one number, through which the executable asks things of a running job. */
#define REQUEST_CENSUS "census.request"
#define REQUEST_STOP "stop.request"
/* The answer to that: the job has stopped, and waits to be killed. */
#define ANSWER_STOPPED "stop.answer"
/* Made by whoever warns that memory will run out, the launcher or a process, so that a job hears it once. */
#define WARNED_FILE "warning.given"
/* The `bound_name` of a list in an optimizer's state. */
#define OPTIMIZER_HISTORY "history_size"
/* The label of the GROUP_SESSION root that is IPython's shell. */
#define SESSION_SHELL "get_ipython()"
enum { TRACE_VERSION = 1, TRACE_HEADER_SIZE = 12, TRACE_MAX_FIELDS = 64, TRACE_MAX_PAYLOAD = 1 << 20 };

enum process_role { ROLE_MAIN, ROLE_CHILD, ROLE_WORKER, ROLE_LAUNCHER };

struct rec_process {
    uint64_t pid, parent_pid, role;
    uint64_t rank, worker;          /* each plus 1 */
    uint64_t command, folder, host; /* strings */
    uint64_t python, torch;         /* strings: versions. The record is written again once torch is loaded. */
    uint64_t started_us, memory_limit;
    uint64_t is_forked;
    uint64_t is_spawned;    /* by multiprocessing, which hides its errors and often its exit status */
    uint64_t limit_owner;   /* the same in a host's processes that share `memory_limit`; else 0 */
    uint64_t counts_writes; /* it makes no tensors, and has steps only since it was seen to grow */
};

/* A line of the user's code, the innermost library line that ran beneath it, and the innermost such line of a
 * *package*: an installed distribution, other than PyTorch and NumPy, which only do as they are told. */
struct rec_site {
    uint64_t file, line, function;
    uint64_t library_file, library_line, library_function;
    uint64_t package_file, package_line, package_function;
};

/* A package's source from that line on, for a few lines. All but the line are strings. */
struct rec_excerpt {
    uint64_t file, line, text;
    uint64_t package, version;
    uint64_t name; /* the file's, from the folder that the package is installed in */
};

struct rec_source {
    uint64_t file, text; /* strings */
};

/* What counts steps. Loops without a backward pass are numbered from CLOCK_FIRST_LOOP. CLOCK_MARKED counts the
 * program's calls of `caulk.step()`, and the others stop at the first of those. */
enum clock_id { CLOCK_OPTIMIZER, CLOCK_BACKWARD, CLOCK_FIRST_LOOP, CLOCK_MARKED = 127 };

static inline bool clock_is_loop(uint64_t clock)
{
    return clock >= CLOCK_FIRST_LOOP && clock != CLOCK_MARKED;
}

/* The steps since the previous sample. A tick is a step of any clock: it orders events and dates blocks. */
struct rec_sample {
    uint64_t clock, step, tick, time_us;
    uint64_t tensor_low, tensor_peak; /* storages on all devices */
    uint64_t carried_at_peak;         /* the part of the peak that the step before had allocated */
    uint64_t nodes_low;
    uint64_t tensors_in_malloc; /* this and the rest are read at the end of the last step, and are 0 if skipped */
    uint64_t malloc_used;       /* with those tensors, also where PyTorch has an allocator of its own for them */
    uint64_t malloc_free, python_used, resident;
    uint64_t private_bytes, proportional_bytes; /* read now and then, in a job of several processes */
    uint64_t virtual_bytes;                     /* read with `resident` */
    uint64_t own_bytes, shared_bytes, threads;  /* likewise: `resident` without files' pages, and its shared part */
    uint64_t mapped_bytes; /* read with the heaps: writable mappings that are not malloc's, tensors' or caulk's */
    uint64_t descriptors, descriptor_limit, mappings, mapping_limit, read_only_files; /* read about as often */
    uint64_t shm_file_bytes; /* likewise: in the process's files in /dev/shm, and its unnamed ones in memory */
    uint64_t pinned_bytes;   /* read with `resident`: page-locked by PyTorch, in use or cached */
    uint64_t calls_no_model; /* the clock is a loop whose turns call none */
    uint64_t peak_resident;  /* read with `resident`: the kernel's high-water mark */
};

/* The tensors of one device, or of the host, since the last sample. Written with each, once a device is in use. */
struct rec_level {
    uint64_t clock, step; /* the sample's; the step is 0 for what follows the last */
    uint64_t device, low, peak;
};

/* Another process of the job, as the kernel showed it. The records of one survey have the same time. */
struct rec_outside {
    uint64_t pid, parent_pid, name; /* name: a string */
    uint64_t clock, step, time_us;  /* the surveyor's; the launcher has only the time */
    uint64_t own_bytes, virtual_bytes, data_bytes, library_bytes;
    uint64_t descriptors, threads;
    uint64_t private_bytes, mappings; /* read by the launcher alone */
};

/* How a group is reached from its parent. The first five are roots. */
enum edge {
    EDGE_GLOBAL,  /* label: the variable; scope: its module */
    EDGE_LOCAL,   /* label: the variable; scope: its function */
    EDGE_LOOP,    /* an object that a running `for` or `with` holds without a name; scope: the function */
    EDGE_NATIVE,  /* held by C or C++ alone */
    EDGE_GARBAGE, /* unreachable, and waiting for the cycle collector */
    EDGE_ATTRIBUTE,
    EDGE_ENTRY,    /* the value under a string key */
    EDGE_INDEX,    /* a position in a short tuple; label: the number */
    EDGE_ITEM,     /* any element of a container */
    EDGE_KEY,      /* any key of a dict */
    EDGE_VARIABLE, /* in a closure, a default argument or a suspended frame */
    EDGE_INNER,    /* a reference without a name */
    EDGE_BASE,     /* what an array is a view of */
    EDGE_GRAD,
    EDGE_GRAPH, /* the autograd nodes behind a tensor, with what they saved */
};

enum group_flag {
    GROUP_USER = 1 << 0, /* instances of a class of the user's */
    GROUP_TENSOR = 1 << 1,
    GROUP_ARRAY = 1 << 2,
    GROUP_CONTAINER = 1 << 3,
    GROUP_MODULE = 1 << 4, /* torch.nn.Module */
    GROUP_OPTIMIZER = 1 << 5,
    GROUP_PARAMETER = 1 << 6,
    GROUP_FUNCTION = 1 << 7,
    GROUP_FRAME = 1 << 8, /* frames, tracebacks and generators */
    GROUP_EXCEPTION = 1 << 9,
    GROUP_CONTEXT = 1 << 10, /* the ctx of a custom autograd function */
    GROUP_OPAQUE = 1 << 11,  /* an extension's object, which may own memory that a census cannot see */
    GROUP_BLOB = 1 << 12,    /* a long string, bytes or buffer */
    GROUP_CLASS = 1 << 13,
    GROUP_BEYOND = 1 << 14,  /* reached only by a full census */
    GROUP_NAMED = 1 << 15,   /* a root in the user's code */
    GROUP_SESSION = 1 << 16, /* a root that a notebook keeps on its own: a past result, the last traceback */
    GROUP_SUBJECT = 1 << 17, /* the object that `caulk.why` asks about: a root, to which its references link */
    GROUP_LIBRARY = 1 << 24, /* instances of a class of a package */
};

/* What a group owns. Each thing is counted in the first group that reached it, so these add up over a subtree. */
struct amounts {
    uint64_t object_bytes;           /* Python objects, and the C++ shells of tensors */
    uint64_t number_bytes;           /* of those, ints and floats */
    uint64_t array_bytes;            /* buffers that NumPy owns, and blobs */
    uint64_t tensor_bytes, storages; /* tensor data */
    uint64_t shown_bytes;            /* the tensors' and arrays' own sizes, however large their storages */
    uint64_t parameter_bytes, gradient_bytes, state_bytes; /* of the tensor data, by role */
    uint64_t shared_bytes;                                 /* of the tensor data, in shared memory */
    uint64_t node_bytes, nodes;
    uint64_t unused_bytes;   /* saved by nodes that no backward pass has reached */
    uint64_t retained_bytes; /* saved by nodes that a pass reached and did not free */
    uint64_t released_nodes; /* whose saved tensors a pass has freed */
    uint64_t with_history;   /* tensors that have a grad_fn */
    uint64_t opaque_objects;
    uint64_t copied_bytes; /* in a forked process: an estimate of the object bytes on pages that it no longer shares */
};

/* All objects of one type at the end of one path, such as the tensors at `history[*]`. */
struct rec_group {
    uint64_t key;    /* the same in every census for the same path */
    uint64_t parent; /* its position in the census plus 1, or 0 for a root. Parents come first. */
    uint64_t edge, label, scope, type, flags;
    uint64_t count;  /* objects in the group */
    uint64_t fanout; /* objects that were first reached through them */
    uint64_t length; /* elements, summed over the group's containers */
    uint64_t bound;  /* the most that they can hold, where they say so */
    struct amounts own;
    uint64_t oldest, newest; /* the ticks, plus 1, at which its storages and nodes were made */
    uint64_t made_site;      /* where most of its bytes were allocated */
    uint64_t device;         /* of most of its tensor data: type * 256 + index. 0 is the CPU. */
    uint64_t code_site;      /* where a function was defined, where a frame is, or where several threads wait */
    /* For EDGE_GRAPH. The spine is the nodes that reach back over two ticks or more; a link joins two ticks of it. */
    uint64_t head_site, head_op, inner_op;
    uint64_t link_site, link_op, links;
    uint64_t spine, spine_computing, spine_differentiated;
    uint64_t retained_site;
    uint64_t spent_nodes; /* in the way of the pass that failed, and freed by an earlier pass */
    uint64_t made_op;     /* string: the operator that allocated most of its tensor data */
    /* For GROUP_LIBRARY, strings: the class's module, and its method that lets go of what it has gathered. */
    uint64_t module, release;
    /* For a container: a number that its owner has under a name such as `capacity`, and that name, a string. */
    uint64_t stated_bound, bound_name;
    uint64_t written_bytes; /* like `own.copied_bytes`, for the data of its arrays and tensors */
};

/* A reference to a group from one that is not its parent. Positions count from 0. */
struct rec_link {
    uint64_t from, to;
    uint64_t references;
    uint64_t edge, label;
};

/* The ledger's live storages for one site and phase. */
enum phase { PHASE_FORWARD, PHASE_BACKWARD, PHASE_OPTIMIZER, PHASE_COUNT };

struct rec_row {
    uint64_t site, phase;
    uint64_t bytes, blocks;
    uint64_t unreached_bytes; /* that the census did not find */
};

enum census_kind {
    CENSUS_STEP,
    CENSUS_BACKWARD,
    CENSUS_PEAK,
    CENSUS_FAILED_PASS,
    CENSUS_OUT_OF_MEMORY,
    CENSUS_RELEASE
};
enum census_flag { CENSUS_FULL = 1, CENSUS_PARTIAL = 2, CENSUS_HAS_OPTIMIZER = 4 };

/* What the program is doing. A stack shows only the first three. */
enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_SETUP, /* building, loading or moving a model */
    ACTIVITY_EVALUATION,
    ACTIVITY_GENERATION,
    ACTIVITY_TRAINING,
    ACTIVITY_INFERENCE,
};

/* Closes the groups, links and rows written since the previous census. */
struct rec_census {
    uint64_t kind, flags;
    uint64_t clock, step, tick, time_us, cost_us;
    uint64_t site; /* where the program was */
    uint64_t groups, links, rows;
    uint64_t objects;
    uint64_t tensor_bytes, nodes;               /* live in the ledger */
    uint64_t hidden_tensor_bytes, hidden_nodes; /* of those, out of reach of the user's names and running frames */
    uint64_t hidden_heap_bytes;                 /* likewise for the rest of malloc and Python's heap */
    uint64_t python_bytes;                      /* in Python's small-object heap */
    uint64_t outer_turn;                        /* changes when the outermost `for` moves on; 0 without one */
    /* A sum of independent terms: what the pass starts from for CENSUS_BACKWARD, else the heaviest graph. */
    uint64_t sum_site, terms, terms_bytes, largest_term_bytes;
    /* For CENSUS_FAILED_PASS: the pass that freed the graph, and the line that built on it afterwards. */
    uint64_t first_pass_site, first_pass_tick, joined_site;
    uint64_t unreported_bytes; /* tensors on a device whose allocator reports nothing */
    uint64_t malloc_free;
    uint64_t descriptors, descriptor_limit, shm_used, shm_size; /* read while tensors are in shared memory */
    uint64_t sum_scale;    /* the bits of a double: the factor that each term was given once all had been made */
    uint64_t joined_terms; /* how many parts of the sum count as one term with another, whose nodes they share */
    uint64_t activity;
    uint64_t trained, passes; /* the steps of training so far, and the backward passes since the optimizer's last */
    uint64_t model_tick;      /* at which a model was first called, plus 1 */
};

/* A group's length, read at every step since a census saw it grow. For tensors it is the depth of their history, or
 * without one the size of their storage. */
struct rec_probe {
    uint64_t key, clock, step;
    uint64_t length;
    uint64_t first_step, rises, last_rise, longest_gap;
    uint64_t drops, last_drop, longest_climb; /* a drop is a fall to under half */
};

/* A line that was seen to add to the group, or to write the attribute that holds its bulk. */
struct rec_blame {
    uint64_t key, site;
    uint64_t attribute_key; /* the group under that attribute, or 0 */
    /* For a tensor or an array that grew along one axis: which of how many, and what one step along it takes. */
    uint64_t axis, rank, row_bytes;
    uint64_t refills;  /* 1 if the holder had lost half of its length since the last step */
    uint64_t in_place; /* 1 if it was the same object before the line ran */
};

/* A whole number that a test, a slice or a remainder names, within so many lines of one that was seen to add to a
 * holder, or in a function that those lines call. */
enum { LIMIT_LINES = 12 };

struct rec_limit {
    uint64_t key, site;
    uint64_t name; /* string: as the source has it, such as `self.capacity` */
    uint64_t value;
    uint64_t length; /* of the holder, then */
};

enum handle_kind {
    HANDLE_DESCRIPTORS,
    HANDLE_MAPPINGS,
    HANDLE_THREADS,
    HANDLE_PROCESSES,
    HANDLE_DEVICE_MEMORY, /* outside PyTorch's allocator, in MB */
    HANDLE_KINDS,
};

/* In place of a group's key, for a line that opened a handle which then stayed open. */
static inline uint64_t rec_handles_key(enum handle_kind kind)
{
    return 1 + (uint64_t)kind;
}

/* The backward calls made from one site. */
struct rec_backward {
    uint64_t site, passes;
    uint64_t retaining, creating; /* with retain_graph, and with create_graph */
    uint64_t reused;              /* how often a later pass went through a graph that it had retained */
};

/* After the census of that number (from 1), a backward pass went through the group's graph. */
struct rec_used {
    uint64_t census, key;
};

/* Bytes a step from which native growth is reported. Capture must sample malloc well before that. */
enum { LEAST_NATIVE_RATE = 1000 };

/* An estimate of the live malloc memory that one native caller took since sampling began. */
struct rec_native {
    uint64_t tick, site, library, function, bytes;
    uint64_t site_bytes; /* of all callers under that site: a library may take its memory in hundreds of places */
};

struct rec_blind_spot {
    uint64_t text;
};

/* What a block was at the moment of a peak. */
enum category {
    CATEGORY_PARAMETERS,
    CATEGORY_GRADIENTS,
    CATEGORY_STATE,
    CATEGORY_ACTIVATIONS, /* made by this step's forward pass, and kept until its backward pass */
    CATEGORY_REMAINS,     /* made by an earlier step */
    CATEGORY_INPUTS,      /* batches, data sets, buffers */
    CATEGORY_TEMPORARIES,
    CATEGORY_UNOWNED, /* on a device, outliving its step, and no tensor's: a library's workspace */
    CATEGORY_COPIES,  /* of the weights: gathered from shards, or averaged */
    CATEGORY_COMMUNICATION,
    CATEGORY_KV_CACHE,
    CATEGORY_COUNT,
};

/* What more is known of a block than its category. */
enum role {
    ROLE_NONE,
    ROLE_PARAMETER,
    ROLE_GRADIENT,
    ROLE_STATE,
    ROLE_FROZEN,
    ROLE_QUANTISED,
    ROLE_MASTER,          /* a full-width weight that the optimizer updates in place of the model's narrow one */
    ROLE_GATHERED,        /* by FSDP */
    ROLE_LIKE_WEIGHTS,    /* one of a set of plain tensors with the weights' shapes, such as a moving average */
    ROLE_BUCKET,          /* DDP's */
    ROLE_SHARDING_BUFFER, /* what FSDP gathers into, and reduces from */
    ROLE_KV_CACHE,
    ROLE_BUFFER,     /* a module's */
    ROLE_RECOMPUTED, /* by a module's call within the backward pass, as checkpointing makes */
    ROLE_CAST,       /* a module's weight in a narrower type, as autocast makes */
    ROLE_GRAPH_POOL, /* made while a CUDA graph was captured */
    ROLE_COUNT,
};

/* CATEGORY_COUNT where the role leaves that open. */
static inline enum category role_category(enum role role)
{
    switch (role) {
    case ROLE_PARAMETER:
    case ROLE_FROZEN:
    case ROLE_QUANTISED:
        return CATEGORY_PARAMETERS;
    case ROLE_GRADIENT:
        return CATEGORY_GRADIENTS;
    case ROLE_STATE:
    case ROLE_MASTER:
        return CATEGORY_STATE;
    case ROLE_GATHERED:
    case ROLE_LIKE_WEIGHTS:
        return CATEGORY_COPIES;
    case ROLE_BUCKET:
    case ROLE_SHARDING_BUFFER:
        return CATEGORY_COMMUNICATION;
    case ROLE_KV_CACHE:
        return CATEGORY_KV_CACHE;
    case ROLE_BUFFER:
        return CATEGORY_INPUTS;
    default:
        return CATEGORY_COUNT;
    }
}

/* An nn.Module, by its place in its model. Modules are numbered from 1 as they are written. */
struct rec_module {
    uint64_t parent;     /* an earlier one, or 0 for a whole model */
    uint64_t name, type; /* strings */
    uint64_t copies;     /* how many siblings repeat it, itself included; else 1 */
    uint64_t holder;     /* of a whole model: the key of its group */
};

/* A whole model that has been called, when memory ran out. Times count the blocks that were made before. */
struct rec_model {
    uint64_t census, holder; /* the key of its group */
    uint64_t bytes;          /* of its weights, their gradients and their state, on the device that failed */
    uint64_t site, made;     /* of those weights */
    uint64_t first_call, last_call;
    uint64_t steps; /* in which it was seen to be called */
};

/* The memory of an anatomy's step at one of its allocations. */
struct rec_instant {
    uint64_t census; /* the anatomy's */
    uint64_t time, phase;
    uint64_t bytes[CATEGORY_COUNT];
};

/* The blocks of one origin. `module` and `holder` are keys of groups in the anatomy's census, or in an earlier one. */
struct rec_part {
    uint64_t site, phase, module, op; /* op: a string */
    uint64_t category, holder;
    uint64_t at_peak, blocks;
    uint64_t held;      /* live when the anatomy was written */
    uint64_t allocated; /* within the step */
    uint64_t is_old;    /* made before the step began */
    uint64_t role;
    uint64_t owner, modules; /* the module that has or made them, and for how many of its repeats the part stands */
    uint64_t largest, largest_count, shape; /* of its blocks at the peak. shape: a string, "8x512 float32" */
};

enum anatomy_kind {
    ANATOMY_STEP,          /* the highest point of a step that has ended */
    ANATOMY_MIDWAY,        /* the highest point so far of one that has not */
    ANATOMY_OUT_OF_MEMORY, /* the moment at which an allocation failed */
};

/* One device's memory at one moment. Closes the parts written since the previous anatomy; they add up to `bytes`. */
struct rec_anatomy {
    uint64_t kind, census, parts;
    uint64_t clock, step; /* the step that the moment lies in, counted from 1 */
    uint64_t device, bytes;
    uint64_t site, phase;
    uint64_t requested; /* by the allocation that failed */
    uint64_t resident;
    /* The step's course, as far as it has got. */
    uint64_t before_forward, after_forward, after_backward, after_step;
    uint64_t phase_allocated[PHASE_COUNT], phase_peak[PHASE_COUNT];
    uint64_t batch_bytes;      /* the inputs that this step made */
    uint64_t evaluation_bytes; /* activations of modules in eval mode, with gradients on */
    uint64_t time, length;     /* of the moment, and of the step so far, in allocations */
    uint64_t input;            /* a shape: that of the model's largest argument */
    uint64_t requested_shape, requested_op, requested_owner; /* as a part has them */
    uint64_t merges_repeats;                                 /* a part's owner stands for its repeats too */
    uint64_t graphs;                                         /* CUDA graphs that had been captured */
    uint64_t evaluates; /* the moment lies in a function named like an evaluation, before the step's first node */
};

/* Where a device's `allocated` comes from. */
enum device_source { SOURCE_REPORTS, SOURCE_COUNTERS, SOURCE_CENSUSES };

/* What a device's allocator and driver say. */
struct rec_device {
    uint64_t device, tick, time_us;
    uint64_t allocated, reserved, peak_allocated, peak_reserved;
    uint64_t driver_process, driver_used, driver_total; /* this process's, all processes', and the device's size */
    uint64_t failures, failed_request, failed_allocated, failed_reserved; /* how many, and the state at the last */
    uint64_t unreported; /* tensor bytes that a census found there, and that the allocator never reported */
    uint64_t source;
    uint64_t pinned_host;     /* page-locked host memory that the process holds, in use or cached */
    uint64_t allowed;         /* by set_per_process_memory_fraction */
    uint64_t card;            /* the same in all processes of a host that use this card, whatever its index */
    uint64_t hidden_failures; /* of the failures, those that PyTorch got around by itself, as cuDNN's search does */
};

/* A stretch that the program has named with `caulk.phase`, summed over the times that it ran. The last of a name
 * counts.
 */
struct rec_span {
    uint64_t name; /* string */
    uint64_t device;
    uint64_t entries, is_open; /* how often it has ended, and whether it is running */
    uint64_t allocated, peak;
    uint64_t gained, freed; /* how much more, or less, was live at its end than at its start */
};

/* The process is a server. Written with each census at a turn of a loop, and at the end with a step of 0. */
struct rec_serving {
    uint64_t clock, step;
    uint64_t requests; /* that it has answered, plus 1; 0 if it keeps no such count */
};

/* A setting of the program, or the version of a package, as it was at one reading. The rest are strings. */
struct rec_setting {
    uint64_t reading; /* from 1 */
    uint64_t knob;    /* what it does to memory: see diagnose/knobs.h */
    uint64_t name, value;
    uint64_t advice; /* the change that needs less memory, as the user would write it; for a size, its keyword */
    uint64_t source; /* the program's own flag, key or constant that feeds it */
};

enum ending {
    ENDED_RUNNING,
    ENDED_EXIT,
    ENDED_EXCEPTION,
    ENDED_OUT_OF_MEMORY,
    ENDED_SIGNAL,
    ENDED_STOPPED,
    ENDED_DETACHED /* `caulk attach` has left, and the process goes on */
};

static inline bool ending_is_by_caulk(uint64_t how)
{
    return how == ENDED_STOPPED || how == ENDED_DETACHED;
}

struct rec_end {
    uint64_t how;
    uint64_t status;                 /* the launcher's view: the exit status, or the signal */
    uint64_t exception;              /* string: its type */
    uint64_t peak_resident;          /* the launcher's view; or the process's own, if that rose while it was watched */
    uint64_t tensor_peak;            /* since the last step */
    uint64_t beside_tensors, in_use; /* at the end: the rest of malloc and Python's heap, and that with the tensors */
    uint64_t has_failed;             /* PyTorch raised an error for want of memory, and no more work was done */
};

/* X(type number, TAG, struct name, plural) */
#define TRACE_RECORDS(X)                                                                                               \
    X(2, PROCESS, process, processes)                                                                                  \
    X(3, SITE, site, sites)                                                                                            \
    X(4, SOURCE, source, sources)                                                                                      \
    X(5, SAMPLE, sample, samples)                                                                                      \
    X(6, GROUP, group, groups)                                                                                         \
    X(7, LINK, link, links)                                                                                            \
    X(8, ROW, row, rows)                                                                                               \
    X(9, CENSUS, census, closings)                                                                                     \
    X(10, PROBE, probe, probes)                                                                                        \
    X(11, BLAME, blame, blames)                                                                                        \
    X(12, BACKWARD, backward, backwards)                                                                               \
    X(13, USED, used, uses)                                                                                            \
    X(15, NATIVE, native, natives)                                                                                     \
    X(16, BLIND_SPOT, blind_spot, blind_spots)                                                                         \
    X(17, END, end, ends)                                                                                              \
    X(18, PART, part, parts)                                                                                           \
    X(19, ANATOMY, anatomy, anatomies)                                                                                 \
    X(28, MODULE, module, modules)                                                                                     \
    X(29, INSTANT, instant, instants)                                                                                  \
    X(20, DEVICE, device, devices)                                                                                     \
    X(21, SPAN, span, spans)                                                                                           \
    X(22, OUTSIDE, outside, outsides)                                                                                  \
    X(23, LEVEL, level, levels)                                                                                        \
    X(27, SETTING, setting, settings)                                                                                  \
    X(31, EXCERPT, excerpt, excerpts)                                                                                  \
    X(32, SERVING, serving, servings)                                                                                  \
    X(33, LIMIT, limit, limits)                                                                                        \
    X(34, MODEL, model, models)

#define RECORD_TAG(number, tag, name, plural) RECORD_##tag = (number),
enum record_type { RECORD_PADDING, RECORD_STRING, TRACE_RECORDS(RECORD_TAG) };
#undef RECORD_TAG

/* False if the sample skipped malloc's and Python's totals. */
static inline bool rec_sample_has_heaps(const struct rec_sample *s)
{
    return s->malloc_used || s->python_used;
}

/* The rest of malloc, and Python's heap. 0 if the sample skipped them. */
static inline uint64_t rec_sample_beside_tensors(const struct rec_sample *s)
{
    return (s->malloc_used > s->tensors_in_malloc ? s->malloc_used - s->tensors_in_malloc : 0) + s->python_used;
}

/* That and the floor of the tensors. 0 if the sample skipped the heaps. */
static inline uint64_t rec_sample_in_use(const struct rec_sample *s)
{
    return rec_sample_has_heaps(s) ? s->tensor_low + rec_sample_beside_tensors(s) : 0;
}

/* Rises as a forked process copies its parent's pages, which it counted as its own before. Its level means nothing. */
static inline uint64_t rec_copied_bytes(uint64_t private_bytes, uint64_t own_bytes)
{
    return (UINT64_C(1) << 44) + private_bytes - own_bytes;
}

/* The most that the allocator could hold: what it has and what is free on the device, as far as the process's memory
 * fraction allows. 0 if the size is unknown. */
static inline uint64_t rec_device_room(const struct rec_device *d)
{
    uint64_t held = d->reserved > d->allocated ? d->reserved : d->allocated;
    uint64_t taken = d->driver_used > held ? d->driver_used - held : 0;
    uint64_t room = d->driver_total > taken ? d->driver_total - taken : 0;
    return d->allowed && d->allowed < room ? d->allowed : room;
}

static inline void amounts_add(struct amounts *sum, const struct amounts *part)
{
    uint64_t *to = (uint64_t *)sum;
    const uint64_t *from = (const uint64_t *)part;
    for (unsigned i = 0; i < sizeof *sum / sizeof *to; i++) to[i] += from[i];
}

static inline uint64_t amounts_bytes(const struct amounts *a)
{
    return a->object_bytes + a->array_bytes + a->tensor_bytes + a->node_bytes;
}

#endif
