/* A kernel family is a folder of GEMM kernels that share their code. This is all that the rest of
 * the library sees of one. kernels/table.h lists the families. */
#ifndef MG_KERNELS_FAMILY_H
#define MG_KERNELS_FAMILY_H

#include "kernels/cuda/device.h"
#include "kernels/gemm.h"
#include "kernels/launch.h"
#include "kernels/problem.h"
#include "kernels/profile.h"

#include <stddef.h>

enum { MG_MAX_VARIANTS = 32, MG_LAST_TIER = 2 };

typedef struct mg_family mg_family;

typedef struct {
  const char *name;
  const mg_family *family;
  mg_type weights; /* MG_NO_TYPE if it takes any. */
  mg_type input;   /* Set if its family has kernels of the same weights for several. */
  int32_t group;   /* It changes scales every so many elements along k, and so many weight rows. */
  int32_t tile_n;
  int32_t tile_rows;
  bool tall; /* Tall tiles put their tokens on the M side of the tensor cores. */
  int32_t n_groups;
  int32_t k_groups;
  int32_t ctas_per_sm; /* The most that fit. */
  int32_t warps;
  int32_t registers; /* Of each thread that multiplies. */
} mg_kernel;

/* Those of all families. mg_config.kernel is an index here. */
extern const mg_kernel mg_kernels[];
extern const int32_t mg_kernel_count;

/* mg_config.family is an index here. */
extern const mg_family *const mg_families[];
extern const int32_t mg_family_count;

/* A field of mg_config that users may pin, and its values. */
typedef struct {
  const char *name;
  size_t offset;
  int32_t low;
  int32_t high;
  bool doubles;     /* Only powers of two are allowed. */
  const char *zero; /* The word for 0, if it has one. */
} mg_config_key;

#define MG_KEY(field, ...) {#field, offsetof(mg_config, field), __VA_ARGS__}

typedef struct {
  double total_us;
  double memory_us;   /* To move the operands through device memory. */
  double sm_us;       /* For the busiest SM to work through its tiles. */
  double overhead_us; /* Launches, start-up and reductions. */
} mg_cost;

typedef struct {
  mg_launch launch;
  mg_cost cost;
  int64_t workspace_bytes;
  const char *fault; /* Why it is not legal, or NULL. */
  bool tuned;
} mg_candidate;

struct mg_family {
  const char *name;
  const mg_config_key *keys;
  int32_t key_count;
  int32_t tier; /* Unless it is pinned, it is ranked only where no family of a lower tier fits. */
  const char *last_resort; /* In the last tier, this tells users why it was chosen. */
  bool has_one_launch;     /* That kernel counts as one of its own where the family is pinned. */
  bool portable;           /* As in moegemm_gemm_info. */

  /* Planning. These are pure functions, which need no GPU. */

  /* Why `kernel` cannot run the problem, however it is configured. NULL if it can. */
  const char *(*find_misfit)(const mg_problem *problem, const mg_profile *profile,
                             const mg_kernel *kernel);
  /* The configurations worth ranking that obey `pins`, which name a kernel. The plainest comes
   * first. Returns their number, which is at least 1. */
  int32_t (*list)(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
                  mg_config variants[MG_MAX_VARIANTS]);
  /* Completes a candidate that has its config and capacity, and whose kernel fits. */
  void (*assess)(const mg_problem *problem, const mg_profile *profile, mg_candidate *candidate);
  /* The kernel's record, for a family whose configs set the tile. Otherwise NULL. */
  mg_kernel (*configure)(const mg_config *config);

  /* Running, with the device current. */

  /* Left to its first run, loading a kernel could allocate and synchronise. */
  mg_cuda_result (*load)(int32_t kernel);
  /* `gemm` has at least one row. */
  mg_cuda_result (*run)(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                        void *stream);
};

static inline const mg_family *mg_family_of(const mg_config *config) {
  return mg_kernels[config->kernel].family;
}

static inline mg_kernel mg_kernel_of(const mg_config *config) {
  const mg_family *family = mg_family_of(config);
  return family->configure ? family->configure(config) : mg_kernels[config->kernel];
}

/* The start of `find_misfit`, for a kernel whose record has both types. */
const char *mg_find_type_misfit(const mg_problem *problem, const mg_kernel *kernel);

/* `list`, for a family that has nothing to choose. */
int32_t mg_list_the_only_way(const mg_problem *problem, const mg_profile *profile,
                             const mg_config *pins, mg_config variants[MG_MAX_VARIANTS]);

/* The default of the key `evict`. */
bool mg_should_evict(const mg_problem *problem, const mg_profile *profile);

/* `config`, with the choices that `pins` makes in place of its own. */
mg_config mg_pin_config(mg_config config, const mg_config *pins);

#endif
