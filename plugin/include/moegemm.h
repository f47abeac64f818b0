/* moegemm: grouped GEMM for the quantized expert layers of mixture-of-experts models.
 *
 * This header is the API reference. It is C99 and C++, and needs no CUDA header.
 *
 * For every row r that expert e owns, and every column c < n, a GEMM computes
 *
 *     output[r][c] = sum over groups g of 128 along k:
 *         input_scales[r][g] * weight_scales[e][c / 128][g] * dot(input[r][g], weights[e][c][g])
 *
 * A host takes five steps:
 *
 *     const moegemm_api *api = moegemm_get_api(MOEGEMM_API_MAJOR);
 *     api->create_context(&context_desc, &context, &error);    once for each device
 *     api->query_gemm(context, &desc, &info, &error);          layouts, alignments, workspace
 *     api->plan_gemm(context, &desc, &plan, &error);           once for each shape
 *     api->run_gemm(plan, &args, &error);                      on the host's stream
 *
 * Rules that hold throughout:
 *
 * - Structs begin with struct_size, which the caller sets to their sizeof, in results too. Zero in
 *   any other field means its default. Later versions only append fields. A struct that is longer
 *   than the library knows is accepted if its extra bytes are zero, and refused otherwise.
 * - Calls return a moegemm_status. On failure they describe the cause in `error`, which may be
 *   NULL, and launch nothing. The library never prints, aborts or exits.
 * - Pointers are borrowed for the length of the call, unless a field says otherwise.
 * - The host owns all device memory. Sizes and strides count elements, unless named `_bytes`.
 * - Calls may come from any thread. Only load_tuning and the destroy calls need an object to
 *   themselves.
 */
#ifndef MOEGEMM_H
#define MOEGEMM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MOEGEMM_API_MAJOR 1
#define MOEGEMM_API_MINOR 0

/* ---- Status ---------------------------------------------------------------------------------- */

typedef int32_t moegemm_status;
enum {
  MOEGEMM_OK = 0,
  MOEGEMM_INVALID = 1,       /* An argument is wrong. */
  MOEGEMM_UNSUPPORTED = 2,   /* The request is well formed, but nothing here can run it. */
  MOEGEMM_NO_DEVICE = 3,     /* There is no usable GPU, or the library was built without CUDA. */
  MOEGEMM_CUDA_FAILURE = 4,  /* A CUDA call failed. */
  MOEGEMM_OUT_OF_MEMORY = 5, /* Host memory ran out. */
  MOEGEMM_BAD_FILE = 6       /* A tuning cache is unreadable, unwritable, damaged or foreign. */
};

typedef struct moegemm_error {
  char message[512]; /* Names the field, its value and what is allowed. Empty after success. */
} moegemm_error;

/* Bits that a run ORs into moegemm_gemm_args.device_status. */
enum {
  /* expert_index held a negative, oversized or decreasing value, and it was clamped. No access
   * went out of bounds, but the rows of the experts concerned are not to be trusted. */
  MOEGEMM_DEVICE_CLAMPED = 1
};

/* ---- Contexts -------------------------------------------------------------------------------- */

typedef struct moegemm_context moegemm_context;

typedef int32_t moegemm_backend;
enum {
  MOEGEMM_BACKEND_CUDA = 0, /* Device memory and streams. Never falls back to the CPU. */
  MOEGEMM_BACKEND_CPU = 1   /* Host memory. A run is complete when it returns. */
};

/* A CUDA context belongs to the device that is current when it is created. Later calls work
 * whichever device is current, and leave it so. */
typedef struct moegemm_context_desc {
  size_t struct_size;
  moegemm_backend backend;
  /* Use at most this many SMs, so that other kernels can run beside ours. It bounds the number of
   * CTAs, and rounds down for clusters. Default: all SMs. */
  int32_t sm_limit;
  /* "h100", "h200" or "h20": describe that card in place of the one present. Such a context needs
   * no GPU. It answers queries and lists candidates, but makes no plan. */
  const char *modelled_device;
} moegemm_context_desc;

typedef struct moegemm_context_info {
  size_t struct_size;
  char device_name[128];
  char profile[32]; /* "h100", "h200", "h20", "generic" (from the card's attributes) or "cpu". */
  moegemm_backend backend;
  int32_t compute_capability; /* 90 for Hopper. This and all that follows is 0 on the CPU. */
  int32_t sm_count;           /* Of the card. */
  int32_t usable_sms;         /* After sm_limit. */
  double memory_gbps;         /* Sustained read bandwidth, in GB/s. */
  double fp8_tflops;          /* Sustained dense FP8 rate, in TFLOP/s. */
  double launch_us;           /* What an empty kernel adds to a CUDA graph. */
} moegemm_context_info;

/* ---- Problems -------------------------------------------------------------------------------- */

/* Which rows belong to which expert. `rows` and `expert_index` are fields of moegemm_gemm_args.
 * Rows that no expert owns may hold anything, and are never written. */
typedef int32_t moegemm_layout;
enum {
  /* Input [rows, k], index [experts + 1]. Expert e owns rows index[e] up to index[e + 1]. */
  MOEGEMM_LAYOUT_OFFSETS = 0,
  /* Input [rows, k], index [rows]. Each row names its expert; -1 and any other id outside
   * [0, experts) name none. An expert may have several runs of rows, in any order. They may be
   * padded to any `alignment`, or not at all. */
  MOEGEMM_LAYOUT_ROW_IDS = 1,
  /* Input [rows, k], index [experts]. Expert e's rows end at index[e], and start at index[e - 1]
   * rounded up to `alignment`. With alignment 1 these are the ends of PyTorch's grouped_mm. */
  MOEGEMM_LAYOUT_PREFIX_SUMS = 2,
  /* Input [experts, rows, k], index [experts]. Expert e owns its slab's first index[e] rows. */
  MOEGEMM_LAYOUT_MASKED = 3
};

typedef int32_t moegemm_type;
enum {
  MOEGEMM_TYPE_DEFAULT = 0,
  MOEGEMM_TYPE_E4M3 = 1,
  MOEGEMM_TYPE_BF16 = 2,
  MOEGEMM_TYPE_FP16 = 3,
  MOEGEMM_TYPE_FP32 = 4
};

#define MOEGEMM_MAX_EXPERTS 65536
#define MOEGEMM_MAX_DIMENSION 1048576 /* Of n and k. */
#define MOEGEMM_MAX_ROWS 1073741824   /* Of all experts together. */

typedef struct moegemm_gemm_desc {
  size_t struct_size;
  int64_t experts;
  int64_t n; /* Output columns: a multiple of 16. */
  int64_t k; /* Input columns: a multiple of 16. The last scale group may be short. */
  /* The most that moegemm_gemm_args.rows will be: all rows, or each expert's capacity if masked. */
  int64_t max_rows;
  /* How many rows the experts usually own together. A hint: a wrong one costs time, never
   * correctness. Default: every row. */
  int64_t expected_rows;
  moegemm_layout layout;
  int32_t alignment;              /* In rows. Only PREFIX_SUMS needs it. Default: 128. */
  moegemm_type input_type;        /* E4M3. */
  moegemm_type weight_type;       /* E4M3. */
  moegemm_type output_type;       /* BF16 (default) or FP16. */
  moegemm_type input_scale_type;  /* FP32. */
  moegemm_type weight_scale_type; /* FP32. */
  int32_t input_group;            /* Elements along k that share an input scale: 128. */
  int32_t weight_block_n;         /* Weight rows that share a scale: 128. */
  int32_t weight_block_k;         /* Weight columns that share a scale: 128. */
  /* Results always repeat bit for bit. If this is 1, a row also gets the same bits in any batch,
   * layout and plan of the same device, at some cost to small batches. */
  int32_t batch_invariant;
  int32_t reserved; /* Zero. */
  /* Pins some or all of the choices that the heuristics make, as "key=value,key=value".
   * moegemm_config_info.config is such a text; docs/tuning.md lists the keys. */
  const char *config;
} moegemm_gemm_desc;

/* One way to run a problem. */
typedef struct moegemm_config_info {
  size_t struct_size;
  char kernel[64];
  char config[192];  /* Pins exactly this choice when given as moegemm_gemm_desc.config. */
  char verdict[192]; /* Why it was chosen, why it lost, or why it is not legal. */
  double predicted_us;
  int32_t legal;     /* 1 if it can run the problem. */
  int32_t tuned;     /* 1 if a tuning cache chose it. */
  int32_t tile_n;    /* Output columns of a tile. */
  int32_t tile_rows; /* Most rows of a tile. Tiles start at multiples of 8 in an expert's run. */
  int32_t stages;    /* Most pipeline stages in flight. */
  int32_t cluster;   /* CTAs of a cluster. */
  int32_t ctas_per_sm;
  int32_t warps_per_cta;
  int32_t registers; /* Of each thread that multiplies. */
  int32_t k_split;   /* Most CTAs that may share one tile's k. */
} moegemm_config_info;

typedef int32_t moegemm_weight_layout;
enum {
  MOEGEMM_WEIGHTS_ROW_MAJOR = 0 /* [experts, n, k], as checkpoints hold them. */
};

/* What a problem needs from the host. */
typedef struct moegemm_gemm_info {
  size_t struct_size;
  char kernel[64];
  int64_t workspace_bytes; /* Under 64 MB. May be 0. */
  /* Input, weights, output and workspace start at multiples of this, and so do their strides. */
  int64_t alignment_bytes;
  int64_t weight_bytes;     /* Of each expert. */
  int64_t input_scale_cols; /* Input scales are [rows, cols], or [experts, rows, cols] if masked. */
  int64_t weight_scale_rows; /* Weight scales are [experts, rows, cols]. */
  int64_t weight_scale_cols;
  int64_t index_length; /* Entries of expert_index, at max_rows. */
  moegemm_weight_layout weight_layout;
  int32_t row_alignment; /* Experts start at multiples of this many rows: 1 means no padding. */
} moegemm_gemm_info;

/* ---- Running --------------------------------------------------------------------------------- */

/* Immutable, and free to be run by many threads at once. It does not depend on its context. */
typedef struct moegemm_plan moegemm_plan;

/* Strides of a scale tensor. Any values serve; the defaults describe a dense row-major tensor.
 * DeepEP's masked input scales are {capacity * cols, 1, capacity}. */
typedef struct moegemm_strides {
  int64_t expert; /* Input scales use it only in the masked layout. */
  int64_t row;
  int64_t col;
} moegemm_strides;

/* Buffers are in the memory of the plan's backend, and must live until the stream has finished the
 * run. Output and workspace overlap no other buffer. With rows == 0 any of them may be NULL. */
typedef struct moegemm_gemm_args {
  size_t struct_size;
  int64_t rows; /* All rows, or each expert's capacity if masked. At most the plan's max_rows. */
  const int32_t *expert_index; /* See moegemm_layout. Read on the device, when the run executes. */
  const void *input;
  const void *input_scales;
  const void *weights;
  const void *weight_scales;
  void *output;              /* [rows, n], or [experts, rows, n] if masked. */
  int64_t input_row_stride;  /* Default: k. Masked slabs follow each other without a gap. */
  int64_t output_row_stride; /* Default: n. Likewise. */
  moegemm_strides input_scale_strides;
  moegemm_strides weight_scale_strides;
  void *workspace; /* May hold anything. Runs that may overlap in time each need their own. */
  int64_t workspace_bytes;
  uint32_t *device_status; /* Optional. The caller zeroes it; see MOEGEMM_DEVICE_CLAMPED. */
  void *stream;            /* A cudaStream_t. Default: the legacy default stream. */
} moegemm_gemm_args;

/* ---- The table ------------------------------------------------------------------------------- */

/* Later versions only append. Check struct_size before using a slot that a minor version added. */
typedef struct moegemm_api {
  size_t struct_size;
  int32_t major;
  int32_t minor;
  const char *version; /* Of the release, such as "0.1.0". Static. */
  uint64_t backends;   /* Bit (1 << backend) is set for each backend that was built in. */

  /* `desc` may be NULL for the defaults. */
  moegemm_status (*create_context)(const moegemm_context_desc *desc, moegemm_context **context,
                                   moegemm_error *error);
  /* NULL is allowed. */
  moegemm_status (*destroy_context)(moegemm_context *context, moegemm_error *error);
  moegemm_status (*describe_context)(const moegemm_context *context, moegemm_context_info *info,
                                     moegemm_error *error);

  /* Succeeds exactly where plan_gemm accepts the problem, and tells what that plan needs. */
  moegemm_status (*query_gemm)(const moegemm_context *context, const moegemm_gemm_desc *desc,
                               moegemm_gemm_info *info, moegemm_error *error);
  moegemm_status (*plan_gemm)(const moegemm_context *context, const moegemm_gemm_desc *desc,
                              moegemm_plan **plan, moegemm_error *error);
  /* NULL is allowed. Launched runs and captured graphs outlive their plan. */
  moegemm_status (*destroy_plan)(moegemm_plan *plan, moegemm_error *error);
  /* Never allocates, synchronises, compiles or reads device memory, so even the first call can be
   * captured in a CUDA graph, and replayed with other contents in expert_index. */
  moegemm_status (*run_gemm)(const moegemm_plan *plan, const moegemm_gemm_args *args,
                             moegemm_error *error);

  /* The ways to run a problem, by rank: 0 is what plan_gemm chooses, the other legal ones follow
   * by predicted time, and those that are not legal come last. Sets *count to their number and,
   * unless `info` is NULL, describes the one at `rank`. */
  moegemm_status (*rank_gemm_configs)(const moegemm_context *context, const moegemm_gemm_desc *desc,
                                      int32_t rank, moegemm_config_info *info, int32_t *count,
                                      moegemm_error *error);
  /* Makes later plans of this context follow the tuning cache at `path`, where it has an entry for
   * their shape and a nearby expected_rows. After MOEGEMM_BAD_FILE the context is as it was. */
  moegemm_status (*load_tuning)(moegemm_context *context, const char *path, moegemm_error *error);
  /* Records in the cache at `path` that desc->config is the best for this problem on this device,
   * at `us` microseconds. Creates the file or keeps its other entries, atomically, and safely
   * beside other writers. It refuses to replace a file that it cannot read as a cache. */
  moegemm_status (*store_tuning)(const moegemm_context *context, const char *path,
                                 const moegemm_gemm_desc *desc, double us, moegemm_error *error);
} moegemm_api;

/* The library's one symbol. Returns a static table, or NULL if it does not offer `major`. */
const moegemm_api *moegemm_get_api(int32_t major);
typedef const moegemm_api *(*moegemm_get_api_fn)(int32_t major);

#ifdef __cplusplus
}
#endif

#endif
