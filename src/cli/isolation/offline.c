#include "cli/isolation/offline.h"

#include <stdlib.h>

#include "base/util.h"

static const struct setting {
    const char *variable, *value; /* NULL unsets one that belongs to a server of MLflow */
    bool stops_fetching;
} settings[] = {
    /* Its offline mode writes through a helper in Go. See also caulk_offline.py. */
    {"WANDB_MODE", "disabled"},
    {"WANDB_ERROR_REPORTING", "false"},
    {"COMET_START_ONLINE", "0"},
    {"COMET_MODE", "offline"},
    {"NEPTUNE_MODE", "offline"},
    {"SWANLAB_MODE", "disabled"},
    {"CLEARML_OFFLINE_MODE", "1", true},
    /* Without a server, MLflow keeps its runs in the current folder, which knows none of the server's. */
    {"MLFLOW_TRACKING_URI", NULL, true},
    {"MLFLOW_RUN_ID", NULL, true},
    {"MLFLOW_EXPERIMENT_ID", NULL, true},
    {"HF_HUB_OFFLINE", "1", true},
    {"HF_DATASETS_OFFLINE", "1", true},
    {"HF_EVALUATE_OFFLINE", "1", true},
    {"TRANSFORMERS_OFFLINE", "1", true},
    {"YOLO_OFFLINE", "true", true},
    {"DO_NOT_TRACK", "1"},
    {"HF_HUB_DISABLE_TELEMETRY", "1"},
    {"MLFLOW_DISABLE_TELEMETRY", "true"},
    {"RAY_USAGE_STATS_ENABLED", "0"},
    {"NO_ALBUMENTATIONS_UPDATE", "1"},
};

static bool is_local_store(const char *uri)
{
    return uri && (uri[0] == '/' || uri[0] == '.' || str_starts(uri, "file:") || str_starts(uri, "sqlite:"));
}

void offline_set_environment(bool allows_network)
{
    bool has_local_store = is_local_store(getenv("MLFLOW_TRACKING_URI"));
    for (const struct setting *setting = settings; setting < settings + COUNT_OF(settings); setting++) {
        if (allows_network && setting->stops_fetching) continue;
        if (setting->value)
            setenv(setting->variable, setting->value, 1);
        else if (!has_local_store)
            unsetenv(setting->variable);
    }
}
