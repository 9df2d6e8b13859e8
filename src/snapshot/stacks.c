/* stacks.c: which frames are Python's, which are the user's, and which belong to a pass over a model. */
#include "snapshot/stacks.h"

#include <ctype.h>

#include "base/map.h"
#include "base/text.h"
#include "base/util.h"

enum { MAX_NAME = 400 };

/* What a string means as a file's name, and as a function's. */
struct name {
    const char *text;
    uint64_t hash;
    bool is_python_file, is_library_file, is_optimizer_file;
    bool is_pass_function, is_backward_function;
};

struct frame {
    struct name file, function;
    uint32_t line;
};

struct stacks {
    stack_list *list;
    struct trace *trace;
    const struct pickle *pickle;
    /* By pickle_id: 0, or 1 + the index of what a string, a dict or a list became in names, frames or `list`. */
    uint32_t *seen;
    VEC(struct name) names;
    VEC(struct frame) frames;
    struct map stack_by_hash, site_by_hash;
};

/* Keeps the end of a long name, where a path has its file. */
static const char *printable_copy(struct arena *arena, const char *bytes, size_t size)
{
    size_t kept = min_u64(size, MAX_NAME);
    char *copy = arena_copy(arena, bytes + size - kept, kept);
    for (size_t i = 0; i < kept;) {
        uint32_t c = 0;
        size_t length = max_u64(utf8_decode(copy + i, &c), 1);
        if (char_is_unsafe(c)) memset(copy + i, '?', length);
        i += length;
    }
    return copy;
}

static bool contains_any(const char *string, const char *const *parts)
{
    for (; *parts; parts++)
        if (strstr(string, *parts)) return true;
    return false;
}

/* On Windows the standard library is in Lib, straight under the installation or the conda environment. */
static bool is_windows_standard_library(char *path)
{
    char *lib = strstr(path, "/lib/");
    if (!lib) return false;
    *lib = '\0';
    const char *folder = str_after_last(path, '/');
    if (str_starts(folder, "python3") || str_starts(folder, "cpython-") || strstr(folder, "conda3")) return true;
    path[folder - path] = '\0';
    return str_ends(path, "/envs/");
}

static void classify_file(struct name *name)
{
    static const char *const libraries[] = {"site-packages/",
                                            "dist-packages/",
                                            "/lib/python3",
                                            "/lib64/python3",
                                            "<frozen ",
                                            "<eval_with_key>",
                                            "/torchinductor_",
                                            "/torch/nn/",
                                            "/torch/optim/",
                                            "/torch/autograd/",
                                            "/torch/cuda/",
                                            "/torch/utils/",
                                            "/torch/distributed/",
                                            "/torch/functional.py",
                                            "/torch/_",
                                            NULL};
    char path[MAX_NAME + 2] = "/";
    for (size_t i = 0; name->text[i]; i++)
        path[i + 1] = (char)(name->text[i] == '\\' ? '/' : tolower((unsigned char)name->text[i]));
    name->is_python_file = str_ends(path, ".py") || str_ends(path, ".ipynb") || name->text[0] == '<';
    name->is_optimizer_file = strstr(path, "/torch/optim/");
    name->is_library_file =
        contains_any(path, libraries) || (strchr(name->text, '\\') && is_windows_standard_library(path));
}

static void classify_function(struct name *name)
{
    static const char *const passes[] = {
        "forward",  "_call_impl", "_wrapped_call_impl", "backward",  "__init__",        "_apply",
        "deepcopy", "load",       "load_state_dict",    "load_file", "from_pretrained",
    };
    static const char *const backward[] = {"autograd::Engine::", "autograd::generated::", NULL};
    for (size_t i = 0; i < COUNT_OF(passes); i++) name->is_pass_function |= str_is(name->text, passes[i]);
    name->is_backward_function = contains_any(name->text, backward);
}

static struct name read_name(struct stacks *stacks, pickle_id string)
{
    if (pickle_kind(stacks->pickle, string) != PICKLE_STRING) return (struct name){.text = ""};
    if (!stacks->seen[string]) {
        size_t size;
        const char *bytes = pickle_string(stacks->pickle, string, &size);
        struct name name = {.text = printable_copy(&stacks->trace->arena, bytes, size)};
        name.hash = hash_bytes(bytes, size);
        classify_file(&name);
        classify_function(&name);
        vec_add(&stacks->names, name);
        stacks->seen[string] = (uint32_t)stacks->names.count;
    }
    return stacks->names.at[stacks->seen[string] - 1];
}

/* NULL for what is no frame. Valid until a frame is read for the first time. */
static const struct frame *read_frame(struct stacks *stacks, pickle_id dict)
{
    const struct pickle *pickle = stacks->pickle;
    if (pickle_kind(pickle, dict) != PICKLE_DICT) return NULL;
    if (!stacks->seen[dict]) {
        struct frame frame = {.file = read_name(stacks, pickle_get(pickle, dict, "filename"))};
        frame.function = read_name(stacks, pickle_get(pickle, dict, "name"));
        uint64_t line = pickle_int(pickle, pickle_get(pickle, dict, "line"));
        frame.line = line <= INT32_MAX ? (uint32_t)line : 0;
        vec_add(&stacks->frames, frame);
        stacks->seen[dict] = (uint32_t)stacks->frames.count;
    }
    return &stacks->frames.at[stacks->seen[dict] - 1];
}

static uint64_t hash_frame(uint64_t seed, const struct frame *frame)
{
    return hash_mix(hash_mix(seed, frame->file.hash), frame->line);
}

/* `file` may be NULL. */
static uint32_t add_site(struct trace *trace, const char *file, uint32_t line, const char *function)
{
    struct rec_site site = {.line = line};
    if (file && vec_add(&trace->strings, file)) site.file = trace->strings.count;
    if (vec_add(&trace->strings, function)) site.function = trace->strings.count;
    vec_add(&trace->sites, site);
    return (uint32_t)trace->sites.count;
}

static uint32_t site_of(struct stacks *stacks, const struct frame *frame)
{
    uint64_t *site = map_ensure(&stacks->site_by_hash, hash_frame(0, frame));
    if (!*site) *site = add_site(stacks->trace, frame->file.text, frame->line, frame->function.text);
    return (uint32_t)*site;
}

/* A library's line is charged only where none of the user's is on the stack. */
static struct stack find_sites(struct stacks *stacks, pickle_id list)
{
    struct stack stack = {0};
    const struct frame *innermost = NULL; /* stays valid, because every frame of the list has been read */
    size_t callers = 0;
    for (size_t i = 0; i < pickle_length(stacks->pickle, list) && callers < SNAPSHOT_CALLERS; i++) {
        const struct frame *frame = read_frame(stacks, pickle_item(stacks->pickle, list, i));
        if (!frame || !frame->file.is_python_file) continue;
        if (!innermost) innermost = frame;
        if (frame->file.is_library_file) continue;
        *(stack.site ? &stack.callers[callers++] : &stack.site) = site_of(stacks, frame);
    }
    if (!stack.site && innermost) stack.site = site_of(stacks, innermost);
    return stack;
}

static uint32_t read_stack(struct stacks *stacks, pickle_id list)
{
    uint64_t hash = 0, pass = 0;
    bool in_backward = false;
    for (size_t i = pickle_length(stacks->pickle, list); i-- > 0;) {
        const struct frame *frame = read_frame(stacks, pickle_item(stacks->pickle, list, i));
        if (!frame) continue;
        in_backward |= frame->function.is_backward_function;
        if (!frame->file.is_python_file) continue;
        if (!pass && (frame->function.is_pass_function || frame->file.is_optimizer_file)) pass = hash_mix(hash, 1);
        hash = hash_frame(hash, frame);
    }
    if (!hash) return in_backward ? STACK_BACKWARD : STACK_NONE;
    uint64_t *index = map_ensure(&stacks->stack_by_hash, hash);
    if (!*index) {
        struct stack stack = find_sites(stacks, list);
        stack.pass = pass;
        *index = stacks->list->count;
        vec_add(stacks->list, stack);
    }
    return (uint32_t)*index;
}

uint32_t stacks_add(struct stacks *stacks, pickle_id frames)
{
    if (!pickle_length(stacks->pickle, frames)) return STACK_NONE;
    if (!stacks->seen[frames]) stacks->seen[frames] = read_stack(stacks, frames) + 1;
    return stacks->seen[frames] - 1;
}

struct stacks *stacks_new(stack_list *list, struct trace *trace, const struct pickle *pickle)
{
    static const char *const descriptions[STACK_FIRST_REAL] = {
        [STACK_NONE] = "no Python stack, as in a backward pass",
        [STACK_BEFORE_HISTORY] = "allocated before the history begins",
        [STACK_BACKWARD] = "the backward pass",
    };
    /* Autograd's device threads have no Python frames, so these count as one pass. */
    for (size_t i = 0; i < STACK_FIRST_REAL; i++)
        vec_add(list, (struct stack){.site = add_site(trace, NULL, 0, descriptions[i]), .pass = 1});
    struct stacks *stacks = mem_grow(NULL, 0, sizeof *stacks);
    stacks->list = list;
    stacks->trace = trace;
    stacks->pickle = pickle;
    stacks->seen = mem_grow(NULL, 0, pickle_object_count(pickle) * sizeof *stacks->seen);
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    mem_release(stacks->seen, pickle_object_count(stacks->pickle) * sizeof *stacks->seen);
    vec_free(&stacks->names);
    vec_free(&stacks->frames);
    map_free(&stacks->stack_by_hash);
    map_free(&stacks->site_by_hash);
    mem_release(stacks, sizeof *stacks);
}
