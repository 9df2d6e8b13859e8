#include "diagnose/peak.h"

static const struct {
    const char *name, *key;
} categories[CATEGORY_COUNT] = {
    {"parameters", "parameters"},       {"gradients", "gradients"},         {"optimizer state", "optimizer_state"},
    {"activations", "activations"},     {"earlier steps", "earlier_steps"}, {"inputs", "inputs"},
    {"temporaries", "temporaries"},     {"workspaces", "workspaces"},       {"weight copies", "weight_copies"},
    {"communication", "communication"}, {"KV cache", "kv_cache"},
};

const char *peak_category_name(enum category category)
{
    return categories[category].name;
}

const char *peak_category_key(enum category category)
{
    return categories[category].key;
}

const char *peak_role_key(enum role role)
{
    static const char *const keys[ROLE_COUNT] = {
        [ROLE_PARAMETER] = "trainable",       [ROLE_FROZEN] = "frozen",
        [ROLE_QUANTISED] = "quantised",       [ROLE_MASTER] = "master_weights",
        [ROLE_GATHERED] = "gathered_weights", [ROLE_LIKE_WEIGHTS] = "like_weights",
        [ROLE_BUCKET] = "ddp_buckets",        [ROLE_SHARDING_BUFFER] = "fsdp_buffers",
        [ROLE_BUFFER] = "module_buffers",     [ROLE_RECOMPUTED] = "recomputed",
        [ROLE_CAST] = "cast_weights",         [ROLE_GRAPH_POOL] = "cuda_graph_pools",
    };
    return keys[role];
}

const char *peak_phase_name(uint64_t phase)
{
    return phase == PHASE_FORWARD ? "forward" : phase == PHASE_BACKWARD ? "backward" : "optimizer";
}
