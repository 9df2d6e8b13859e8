/* models.c: the cards that have a name. The memory is what CUDA offers under Linux, which is less than the box says and
 * differs by about 1% between drivers. A source gives the memory. Where it lacks the other figures, they are assumed.
 */
#include "base/util.h"
#include "card/models.h"

#define GITHUB "https://github.com/"
#define OPENXLA GITHUB "openxla/xla/blob/main/xla/backends/gpu/target_config/specs/"

static const struct card_model models[] = {
    {"t4", "Tesla T4", 75, 40, 15104, GITHUB "NVIDIA/DALI/issues/1813"},
    {"v100-16gb", "Tesla V100-SXM2-16GB", 70, 80, 16151, OPENXLA "v100.txtpb"},
    {"v100-32gb", "Tesla V100-SXM2-32GB", 70, 80, 32494, NULL},
    {"l4", "NVIDIA L4", 89, 58, 22491, GITHUB "bottlerocket-os/bottlerocket-kernel-kit/pull/139"},
    {"a10g", "NVIDIA A10G", 86, 80, 22516, NULL},
    {"l40s", "NVIDIA L40S", 89, 142, 45486, GITHUB "stepfun-ai/Step-Video-T2V/issues/8"},
    {"a100-40gb", "NVIDIA A100-SXM4-40GB", 80, 108, 40339, GITHUB "bottlerocket-os/bottlerocket/pull/3873"},
    {"a100-80gb", "NVIDIA A100 80GB PCIe", 80, 108, 81049, GITHUB "ekondis/mixbench/issues/47"},
    {"h100", "NVIDIA H100 80GB HBM3", 90, 132, 81007, OPENXLA "h100_sxm.txtpb"},
    {"h200", "NVIDIA H200", 90, 132, 143156, NULL},
    {"b200", "NVIDIA B200", 100, 148, 182631, OPENXLA "b200.txtpb"},
    {"rtx-a6000", "NVIDIA RTX A6000", 86, 84, 48676, OPENXLA "a6000.txtpb"},
    {"rtx-3060", "NVIDIA GeForce RTX 3060", 86, 28, 12032, GITHUB "smy20011/dreambooth-gui/issues/78"},
    {"rtx-3070", "NVIDIA GeForce RTX 3070", 86, 46, 7840, NULL},
    {"rtx-3080", "NVIDIA GeForce RTX 3080", 86, 68, 9870, NULL},
    {"rtx-3090", "NVIDIA GeForce RTX 3090", 86, 82, 24268, GITHUB "Lightning-AI/lit-llama/issues/137"},
    {"rtx-4060", "NVIDIA GeForce RTX 4060", 89, 24, 7800, NULL},
    {"rtx-4070", "NVIDIA GeForce RTX 4070", 89, 46, 11870, NULL},
    {"rtx-4080", "NVIDIA GeForce RTX 4080", 89, 76, 15943, GITHUB "hashcat/hashcat/pull/4346"},
    {"rtx-4090", "NVIDIA GeForce RTX 4090", 89, 128, 24115, GITHUB "huggingface/lora-fast/issues/1"},
    {"rtx-5070", "NVIDIA GeForce RTX 5070", 120, 48, 11760, NULL},
    {"rtx-5080", "NVIDIA GeForce RTX 5080", 120, 84, 15820, NULL},
    {"rtx-5090", "NVIDIA GeForce RTX 5090", 120, 170, 32117, GITHUB "aikitoria/open-gpu-kernel-modules/issues/1"},
};

const struct card_model *card_models(size_t *count)
{
    *count = COUNT_OF(models);
    return models;
}
