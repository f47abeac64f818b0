/* moegemm: grouped GEMM for the quantized expert layers of mixture-of-experts models.
 *
 * This header is the API reference. It is C99 and C++, and needs no CUDA header.
 *
 * For every row r that expert e owns, and every column c < n, a GEMM computes
 *
 *     output[r][c] = sum over i < k of input[r][i] * weights[e][c][i]
 *
 * where each element is multiplied by the scale of its group or block. Input of 16 bits has no
 * scales. A weight that meets it is exact, or is rounded once to the input's type.
 *
 * A host takes five steps:
 *
 *     const moegemm_api *api = moegemm_get_api(MOEGEMM_API_MAJOR);
 *     api->create_context(&context_desc, &context, &error);    once for each device
 *     api->query_gemm(context, &desc, &info, &error);          layouts, alignments, workspace
 *     api->plan_gemm(context, &desc, &plan, &error);           once for each shape
 *     api->run_gemm(plan, &args, &error);                      on the host's stream
 *
 * A whole expert layer takes the same steps, with query_layer, plan_layer and run_layer.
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
#define MOEGEMM_API_MINOR 1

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

/* Bits that a run ORs into its device_status. */
enum {
  /* expert_index or counts held a negative, oversized or decreasing value, and it was clamped. No
   * access went out of bounds, but the rows of the experts concerned are not to be trusted. Or a
   * layer had more rows than its max_live_rows, or an input_order out of range. */
  MOEGEMM_DEVICE_CLAMPED = 1,
  /* unpack_weights met bytes that pack_weights did not write. */
  MOEGEMM_DEVICE_NOT_PACKED = 2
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
  /* "h100", "h200", "h20", "a100", "l40s", "rtx4090", "b200" or "rtx5090": describe that card in
   * place of the one present. Such a context needs no GPU. It answers queries and lists candidates,
   * but makes no plan. */
  const char *modelled_device;
} moegemm_context_desc;

typedef struct moegemm_context_info {
  size_t struct_size;
  char device_name[128];
  char profile[32]; /* As modelled_device, "generic" (from the card's attributes) or "cpu". */
  moegemm_backend backend;
  int32_t compute_capability; /* 90 for Hopper. This and all that follows is 0 on the CPU. */
  int32_t sm_count;           /* Of the card. */
  int32_t usable_sms;         /* After sm_limit. */
  double memory_gbps;         /* Sustained read bandwidth, in GB/s. */
  double fp8_tflops;          /* Sustained dense FP8 rate, in TFLOP/s. 0 if it has none. */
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
   * rounded up to `alignment`. An empty expert ends at its start, or at index[e - 1]. By default
   * these are the ends of PyTorch's grouped_mm. */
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
  MOEGEMM_TYPE_FP32 = 4,
  MOEGEMM_TYPE_INT32 = 5,
  MOEGEMM_TYPE_INT64 = 6,
  MOEGEMM_TYPE_INT8 = 7,
  MOEGEMM_TYPE_E8M0 = 8, /* The scale 2^(byte - 127). Byte 255 is NaN. */
  /* The rest are weights that pack_weights has packed, scales and all. */
  MOEGEMM_TYPE_MXFP4 = 9, /* E2M1, with an E8M0 scale per 32. */
  /* These three are since 1.1, and are for 16-bit input. See input_type for an exception. */
  MOEGEMM_TYPE_NVFP4 = 10, /* E2M1, with an E4M3 scale per 16 and a global one. */
  MOEGEMM_TYPE_INT4 = 11,  /* A code from 0 to 15, less 8, with a 16-bit scale per group. */
  MOEGEMM_TYPE_UINT4 = 12  /* The same, but less its group's zero point. */
};

/* In place of the size of a scale group or block. */
enum {
  MOEGEMM_WHOLE = -1,     /* One scale for the whole axis. As an input_group: one for each token. */
  MOEGEMM_PER_TENSOR = -2 /* As an input_group: one scale for all rows. */
};

#define MOEGEMM_MAX_EXPERTS 65536
#define MOEGEMM_MAX_DIMENSION 1048576 /* Of n and k. */
#define MOEGEMM_MAX_ROWS 1073741824   /* Of all experts together. */

typedef struct moegemm_gemm_desc {
  size_t struct_size;
  int64_t experts;
  int64_t n; /* Output columns. The last scale block may be short. */
  int64_t k; /* Input columns: if packed, a multiple of 32. The last scale group may be short. */
  /* The most that moegemm_gemm_args.rows will be: all rows, or each expert's capacity if masked. */
  int64_t max_rows;
  /* How many rows the experts usually own together. A hint: a wrong one costs time, never
   * correctness. Default: every row. */
  int64_t expected_rows;
  moegemm_layout layout;
  int32_t alignment; /* In rows. Only PREFIX_SUMS needs it. Default: 1. */
  /* By default INT8 for INT8 weights, and E4M3 for E4M3, MXFP4, and INT4 in groups of 128 or
   * rows. Since 1.1, all weights also take BF16, the default of the others, and FP16. Those have no
   * input_scale_type or input_group. */
  moegemm_type input_type;
  moegemm_type weight_type;      /* E4M3 (default), INT8, or a packed one. */
  moegemm_type output_type;      /* BF16 (default) or FP16. */
  moegemm_type input_scale_type; /* FP32 (default), BF16 or E8M0. */
  /* Likewise, or FP16. Leave it and the blocks 0 for packed weights. But INT4 and UINT4 have the
   * scale_type and the group that they were packed with here and in weight_block_k. */
  moegemm_type weight_scale_type;
  /* Elements that share a scale: 128 by default, any number of weight rows, any multiple of 16
   * along k, or MOEGEMM_WHOLE. Weight scales per channel are 1 x WHOLE, per expert WHOLE x WHOLE,
   * and MXFP8's 1 x 32 of E8M0. docs/formats.md says which combinations have tuned kernels. */
  int32_t input_group; /* Along k. It may also be MOEGEMM_PER_TENSOR. */
  int32_t weight_block_n;
  int32_t weight_block_k;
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
  MOEGEMM_WEIGHTS_ROW_MAJOR = 0, /* [experts, n, k], as checkpoints hold them. */
  MOEGEMM_WEIGHTS_MXFP4_V1 = 1,  /* As pack_weights writes them. There are no weight_scales. */
  MOEGEMM_WEIGHTS_NVFP4_V1 = 2,  /* Likewise, and since 1.1. */
  MOEGEMM_WEIGHTS_INT4_V1 = 3,
  MOEGEMM_WEIGHTS_UINT4_V1 = 4
};

/* What a problem needs from the host. */
typedef struct moegemm_gemm_info {
  size_t struct_size;
  char kernel[64];
  int64_t workspace_bytes; /* Under 64 MB. May be 0. */
  /* Input, weights, output and workspace start at multiples of this, and so do their strides. It is
   * 16, or 1 unless n and k are multiples of 16. Packed weights always need 16. */
  int64_t alignment_bytes;
  int64_t weight_bytes;     /* Of each expert. */
  int64_t input_scale_cols; /* Input scales are [rows, cols], or [experts, rows, cols] if masked. */
  int64_t weight_scale_rows; /* Weight scales are [experts, rows, cols]. */
  int64_t weight_scale_cols;
  int64_t index_length; /* Entries of expert_index, at max_rows. */
  moegemm_weight_layout weight_layout;
  int32_t row_alignment; /* Experts start at multiples of this many rows: 1 means no padding. */
  int32_t portable;      /* 1 if no tuned kernel fits, and the much slower SIMT kernel will run. */
  int32_t reserved;
} moegemm_gemm_info;

/* ---- Running --------------------------------------------------------------------------------- */

/* Immutable, and free to be run by many threads at once. It does not depend on its context. */
typedef struct moegemm_plan moegemm_plan;

/* Strides of a scale tensor. Zero does not broadcast: it is the default, that of a dense row-major
 * tensor. Any other value serves. DeepEP's masked input scales are {capacity * cols, 1, capacity}.
 */
typedef struct moegemm_strides {
  int64_t expert; /* Input scales use it only in the masked layout. */
  int64_t row;
  int64_t col;
} moegemm_strides;

/* Buffers are in the memory of the plan's backend, and must live until the stream has finished the
 * run. A call is refused if a buffer that it writes shares a byte with another, though their rows
 * may interleave. With rows == 0 any of them may be NULL. */
typedef struct moegemm_gemm_args {
  size_t struct_size;
  int64_t rows; /* All rows, or each expert's capacity if masked. At most the plan's max_rows. */
  const int32_t *expert_index; /* See moegemm_layout. Read on the device, when the run executes. */
  const void *input;
  const void *input_scales; /* NULL for 16-bit input. */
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

/* ---- Packed weights -------------------------------------------------------------------------- */

/* 4-bit weights, in a checkpoint's layout and packed. Each expert's packed bytes stand alone, and
 * their number depends on n, k and the group only, so one expert can be packed, moved or replaced
 * in place, even under a captured graph. They are the same on every backend, and may be stored.
 * Packing loses nothing: unpack_weights gives back the very bytes. Buffers are as in
 * moegemm_gemm_args. */
typedef struct moegemm_pack_args {
  size_t struct_size;
  int64_t experts;
  int64_t n;
  int64_t k;                           /* A multiple of 32. */
  moegemm_weight_layout weight_layout; /* As a query gave it. It has no default. */
  int32_t reserved;                    /* Zero. */
  void *values;                        /* [experts, n, k / 2] bytes, even k in the low nibble. */
  void *scales;                        /* [experts, n, groups]. The last group may be short. */
  void *packed;            /* For each expert, the weight bytes that a query gave. Aligned to 16. */
  uint32_t *device_status; /* Optional. See MOEGEMM_DEVICE_NOT_PACKED. */
  void *stream;

  /* Since 1.1. Each is left 0 for layouts that do not have it. */
  /* NVFP4: [experts, 2]. The first multiplies the rows below n / 2, and the second the others, so
   * that stacked gate and up rows keep their own. */
  float *global_scales;
  void *zero_points; /* UINT4: [experts, (n + 1) / 2, groups] bytes, even rows in the low nibble. */
  int32_t group;     /* INT4 and UINT4: 128 (default), 64, 32 or MOEGEMM_WHOLE, */
  moegemm_type scale_type; /* and BF16 (default) or FP16. */
} moegemm_pack_args;

/* ---- The quantizer --------------------------------------------------------------------------- */

/* Each group of a row gets the FP32 scale max(amax, 1e-4) / top, where amax is its largest
 * magnitude and top is 448 for E4M3 and 127 for INT8. A value x becomes the one nearest to the FP32
 * quotient x / scale, ties to even, and within top either way. A NaN or an infinity makes its
 * group's scale NaN, and its values NaN in E4M3 and 0 in INT8.
 *
 * A scale per tensor is not computed but given, as checkpoints with static scales hold it. It takes
 * no scale_rounding, and what is not finite then spoils the values of its 128 columns. */
typedef int32_t moegemm_scale_rounding;
enum {
  MOEGEMM_SCALES_EXACT = 0,       /* DeepSeek-V3, Qwen3, Kimi-K2. */
  MOEGEMM_SCALES_POWER_OF_TWO = 1 /* Rounded up: DeepSeek-V4, V3.1, V3.2. */
};

/* Buffers are as in moegemm_gemm_args. Input, output and their row strides align to 16 bytes. */
typedef struct moegemm_quantize_args {
  size_t struct_size;
  int64_t rows;
  int64_t cols;             /* A multiple of 16. The last group may be short. */
  moegemm_type input_type;  /* BF16 (default), FP16 or FP32. */
  moegemm_type output_type; /* E4M3 (default) or INT8. */
  moegemm_type scale_type;  /* FP32. */
  int32_t group;            /* 128 (default), 64, 32, MOEGEMM_WHOLE or MOEGEMM_PER_TENSOR. */
  moegemm_scale_rounding scale_rounding;
  int32_t reserved;              /* Zero. */
  const void *input;             /* [rows, cols] */
  void *output;                  /* [rows, cols] */
  void *scales;                  /* [rows, groups]. Per tensor it is one scale, which is read. */
  int64_t input_row_stride;      /* Default: cols. */
  int64_t output_row_stride;     /* Default: cols. */
  moegemm_strides scale_strides; /* `expert` is not used. */
  void *stream;
} moegemm_quantize_args;

/* ---- Layers ---------------------------------------------------------------------------------- */

/* For a row x of the input and an expert, with its weights and biases, a layer computes
 *
 *     gate, up = bf16(quantize(x) * w13) + bias13
 *     y        = bf16(quantize(activation(gate, up)) * w2)
 *
 * where `*` is the GEMM above, `quantize` is to that GEMM's input type in groups of input_group,
 * and all else is FP32. A masked layer rounds y to its output type instead. */
typedef int32_t moegemm_layer_form;
enum {
  /* Input and output are [tokens, hidden]. A token's output is the sum, in the order of its top_k
   * slots, of router weight * (y + bias2), and then its addend. A slot that names no local expert
   * is skipped, whatever its weight. A token may name an expert more than once. */
  MOEGEMM_LAYER_ROUTED = 0,
  /* Input and output are [experts, tokens, hidden], as DeepEP's low-latency buffers. The first
   * counts[e] rows of expert e get y + bias2. The other rows are neither used nor written. */
  MOEGEMM_LAYER_MASKED = 1
};

/* Each is a factor that gate makes, times a factor that up makes. `limit`, `alpha`, `offset` and
 * `up_limit` are the activation_ fields of moegemm_layer_desc. An activation has only those that
 * its formula names, and these are their defaults. A limit may be INFINITY. */
typedef int32_t moegemm_activation;
enum {
  /* gate * sigmoid(gate) * up */
  MOEGEMM_ACTIVATION_SILU = 0,
  /* g * sigmoid(alpha * g) * (u + offset), with g = min(gate, limit) and
   * u = clamp(up, -limit, limit). Limit 10, alpha 1, offset 0: DeepSeek-V4. */
  MOEGEMM_ACTIVATION_CLAMPED_SILU = 1,
  /* g * sigmoid(alpha * g) * (u + 1), with g and u as above. Limit 7, alpha 1.702. */
  MOEGEMM_ACTIVATION_GPT_OSS = 2,
  /* The rest are since 1.1.
   * min(gate * sigmoid(gate), limit) * u, with u as above. Limit 7. */
  MOEGEMM_ACTIVATION_CAPPED_SILU = 3,
  /* gate * (1 + erf(gate / sqrt(2))) / 2 * up */
  MOEGEMM_ACTIVATION_GELU = 4,
  /* gate * (1 + tanh(sqrt(2 / pi) * (gate + 0.044715 * gate^3))) / 2 * up. Gemma. */
  MOEGEMM_ACTIVATION_GELU_TANH = 5,
  /* max(gate, 0)^2 * up. Nemotron has it with MOEGEMM_GATE_NONE. */
  MOEGEMM_ACTIVATION_SQUARED_RELU = 6,
  /* limit * tanh(gate / limit) * sigmoid(gate) * up_limit * tanh(up / up_limit). Limit 1, and no
   * up_limit, which leaves up as it is. Kimi-K3. */
  MOEGEMM_ACTIVATION_SITU = 7
};

/* The order of the rows of w13, and of its scales and bias. */
typedef int32_t moegemm_gate_order;
enum {
  MOEGEMM_GATE_STACKED = 0,     /* All gate rows, then all up rows. */
  MOEGEMM_GATE_ALTERNATING = 1, /* Gate, up, gate, up. */
  /* Since 1.1. w13 has `intermediate` rows, and the activation is their factor as gate alone. */
  MOEGEMM_GATE_NONE = 2
};

typedef int32_t moegemm_weighting;
enum {
  MOEGEMM_WEIGHT_AFTER_W2 = 0, /* DeepSeek-V3's reference, and transformers. */
  /* The router weight multiplies the activation before that is quantized, and a slot adds
   * y + router weight * bias2. DeepSeek-V4's reference. */
  MOEGEMM_WEIGHT_BEFORE_W2 = 1
};

/* Since 1.1. */
typedef int32_t moegemm_precision;
enum {
  MOEGEMM_PRECISION_QUANTIZED = 0, /* The formula above. */
  /* `quantize` only rounds to the input's type, which has 16 bits, and the router weight multiplies
   * y whatever the weighting. The strategy "one_launch" rounds the activations to BF16, and nothing
   * else. Weights that take only 16-bit input need this precision or the next. */
  MOEGEMM_PRECISION_UNQUANTIZED = 1,
  MOEGEMM_PRECISION_FASTEST = 2 /* Either. moegemm_layer_info says which. */
};

/* Since 1.1. With a scoring, a routed layer chooses each token's experts from its logits.
 *
 * It takes the top_k - shared_slots experts with the highest logit or, with a router_bias, the
 * highest score + bias, in that order. Of equals the lower id comes first. With router_groups, it
 * chooses only within the router_top_groups best groups of neighbouring experts. A group is as good
 * as its best logit or, with a bias, as the sum of its best two.
 *
 * A slot's weight is routed_scale * score. With renormalize that is divided by 1e-20 + the sum of
 * the chosen scores. A NaN logit counts as -FLT_MAX, and an infinite one as the nearest finite.
 * Backends may differ in a score's last bits, and so in choosing between such biased scores. */
typedef int32_t moegemm_scoring;
enum {
  MOEGEMM_SCORING_NONE = 0,    /* The caller brings topk_ids and topk_weights. */
  MOEGEMM_SCORING_SOFTMAX = 1, /* Over all logits. Renormalized, it is that over the chosen. */
  MOEGEMM_SCORING_SIGMOID = 2,
  MOEGEMM_SCORING_SQRT_SOFTPLUS = 3 /* sqrt(log(1 + exp(logit))). DeepSeek-V4. */
};

typedef int32_t moegemm_choice;
enum { MOEGEMM_AUTO = 0, MOEGEMM_ON = 1, MOEGEMM_OFF = 2 };

#define MOEGEMM_MAX_LAYER_EXPERTS 4096 /* Local ones. */
#define MOEGEMM_MAX_TOP_K 32
#define MOEGEMM_MAX_ROUTER_EXPERTS 1024
#define MOEGEMM_MAX_ROUTER_GROUPS 32
#define MOEGEMM_MAX_REORDERED_HIDDEN 16384
#define MOEGEMM_MAX_STAGES 8

typedef struct moegemm_layer_desc {
  size_t struct_size;
  int64_t experts;      /* Local ones. */
  int64_t hidden;       /* A multiple of 16, or of 32 for packed weights. */
  int64_t intermediate; /* Likewise. */
  int64_t top_k;        /* Routed only. */
  int64_t max_tokens;   /* The most that moegemm_layer_args.tokens will be. */
  /* The most rows of all local experts together, which sizes the workspace: when routed, since 1.1,
   * the slots that name one. If there are more, the last experts' rows may not be computed: the
   * output rows that need them are then NaN, as MOEGEMM_DEVICE_CLAMPED. Default: as many as can be.
   */
  int64_t max_live_rows;
  /* How many rows the local experts usually get together: when routed, the slots that name one. A
   * hint, as in moegemm_gemm_desc. Default: as many as can be. */
  int64_t expected_rows;
  moegemm_layer_form form;
  moegemm_activation activation;
  float activation_limit; /* See moegemm_activation. */
  float activation_alpha;
  moegemm_gate_order gate_order;
  moegemm_weighting weighting;           /* Routed only. */
  moegemm_scale_rounding scale_rounding; /* Wherever the layer quantizes. */
  moegemm_type input_type;               /* BF16 (default), FP16, or already quantized. */
  moegemm_type output_type;        /* BF16 or FP16. Default: FP16 for FP16 input, or else BF16. */
  moegemm_type id_type;            /* INT32 (default) or INT64. */
  moegemm_type router_weight_type; /* FP32 (default), BF16 or FP16. */
  moegemm_type bias_type;          /* BF16, FP16 or FP32. Default: the output's. */
  moegemm_type weight_type;        /* This and the next six are as in moegemm_gemm_desc. */
  moegemm_type input_scale_type;   /* FP32, unless the input is already quantized. */
  moegemm_type weight_scale_type;
  int32_t input_group; /* Only those that the quantizer has. */
  int32_t weight_block_n;
  int32_t weight_block_k;
  int32_t batch_invariant;
  /* These four pin what the plan would choose on a GPU. The CPU backend has one way to run. */
  moegemm_choice fuse;    /* w13's epilogue activates and quantizes. */
  moegemm_choice gather;  /* w13 reads each row from its token's place, and not from a copy. */
  int32_t reserved;       /* Zero. */
  const char *w13_config; /* As moegemm_gemm_desc.config. */
  const char *w2_config;
  float activation_offset; /* This and the rest are since 1.1. */
  float activation_up_limit;
  const char *strategy; /* Pins the cut into launches: "staged" or "one_launch". Default: any. */
  moegemm_precision precision;
  moegemm_scoring scoring; /* The next 8 need one. router_weight_type is then FP32. */
  moegemm_type logit_type; /* FP32 (default), BF16 or FP16. */
  int32_t router_experts;  /* Of all ranks: a token's logits. */
  int32_t router_groups;   /* It divides router_experts. Default: no groups. */
  int32_t router_top_groups;
  int32_t renormalize; /* 0 or 1. */
  float routed_scale;  /* Default: 1. */
  /* So many of a token's top_k slots, the last, are for shared experts that are stored with the
   * others. They have the ids from router_experts on, and the weight shared_weight (default 1). */
  int32_t shared_slots;
  float shared_weight;
  /* Routed only, and not with max_live_rows. The workspace has room for all slots of so many
   * tokens. A run whose rows do not fit takes its tokens in lots, and reads the weights again for
   * each. Default: max_tokens, or fewer where the workspace is large and lots cost little. */
  int64_t lot_tokens;
  /* 1 if each expert's w13 takes the input's columns in an order of its own, which
   * moegemm_layer_args.input_order gives. It needs the precision UNQUANTIZED or FASTEST, 16-bit
   * input, and a hidden size of at most MOEGEMM_MAX_REORDERED_HIDDEN. */
  int32_t reordered;
  int32_t reserved_1_1; /* Zero. */
} moegemm_layer_desc;

/* Of each expert. */
typedef struct moegemm_weight_info {
  int64_t bytes;
  int64_t scale_rows;
  int64_t scale_cols;
} moegemm_weight_info;

typedef struct moegemm_layer_info {
  size_t struct_size;
  int64_t workspace_bytes;
  /* Input, weights, biases, addend, output and workspace start at multiples of this, and so do
   * their rows. */
  int64_t alignment_bytes;
  int64_t input_scale_cols;
  moegemm_weight_info w13;
  moegemm_weight_info w2;
  moegemm_weight_layout weight_layout;
  int32_t fuse; /* 1 or 0, as the plan chose. */
  int32_t gather;
  int32_t stage_count;
  int32_t portable; /* As in moegemm_gemm_info. */
  int32_t reserved;
  /* In the order in which they run: "route" (with a scoring, unless dispatch routes its few
   * tokens itself), "dispatch" (sorting and input quantization), "reorder" (if reordered), "w13",
   * "activation" (unless fused), "w2", and "combine" (the weighted sum, or a masked layer's bias2
   * if it has one). Or only "layer". On a GPU each is at most one launch. */
  char stages[MOEGEMM_MAX_STAGES][16];
  char w13_config[192]; /* With fuse, gather and strategy, these pin exactly this plan. */
  char w2_config[192];
  char strategy[32];           /* Since 1.1, as is the next. */
  moegemm_precision precision; /* Never FASTEST. */
  int32_t reserved_1_1;
} moegemm_layer_info;

/* One way to run a layer. Since 1.1. */
typedef struct moegemm_layer_config_info {
  size_t struct_size;
  char strategy[32]; /* These five are as in moegemm_layer_info. */
  char w13_config[192];
  char w2_config[192];
  int32_t fuse;
  int32_t gather;
  char verdict[192];   /* Why it won, lost or is not legal, in words. */
  double predicted_us; /* For comparison with the others. */
  int32_t legal;
  int32_t tuned; /* The tuning cache chose it. */
} moegemm_layer_config_info;

/* Immutable, and free to be run by many threads at once. It does not depend on its context. */
typedef struct moegemm_layer_plan moegemm_layer_plan;

typedef struct moegemm_expert_weights {
  /* w13 is [experts, 2 * intermediate, hidden], or half that with no gate, and w2 is [experts,
   * hidden, intermediate]. */
  const void *data;
  const void *scales;
  const void *bias; /* Optional. One for each row of each expert. */
  moegemm_strides scale_strides;
} moegemm_expert_weights;

/* Buffers are as in moegemm_gemm_args, except that a routed layer's output may start where its
 * input does, or be the very buffer of its addend. With tokens == 0 any of them may be NULL. */
typedef struct moegemm_layer_args {
  size_t struct_size;
  int64_t tokens; /* Each expert's capacity if masked. At most the plan's max_tokens. */
  const void *input;
  const void *input_scales;      /* Of input that is quantized, or that is to be per tensor. */
  const float *activation_scale; /* Per tensor only: the one scale of w2's input. */
  void *output;
  int64_t input_row_stride;  /* Default: hidden. Masked slabs follow each other without a gap. */
  int64_t output_row_stride; /* Likewise. */
  moegemm_strides input_scale_strides;
  moegemm_expert_weights w13;
  moegemm_expert_weights w2;

  const int32_t *counts; /* Masked only: [experts]. The next seven are routed only. */
  const void *topk_ids;  /* [tokens, top_k] */
  const void *topk_weights;
  /* Id i names local expert i - first_expert or, with a map, expert_map[i]. It names none if that
   * is outside [0, experts), or if i is outside the map. */
  int64_t first_expert;
  const int32_t *expert_map;
  int64_t expert_map_length;
  const void *addend;        /* Optional: [tokens, hidden] of the output type. */
  int64_t addend_row_stride; /* Default: hidden. */

  /* For timing the stages: run only the first so many, of each lot. The output is then not valid.
   * Default: all. */
  int64_t stage_limit;
  void *workspace;
  int64_t workspace_bytes;
  uint32_t *device_status;
  void *stream;

  /* Since 1.1. With a scoring, these take the place of topk_ids and topk_weights. */
  const void *router_logits;        /* [tokens, router_experts] */
  int64_t router_logits_row_stride; /* Default: router_experts. */
  const float *router_bias;         /* Optional: [router_experts] */
  void *chosen_ids;                 /* Optional outputs: [tokens, top_k] of id_type, */
  float *chosen_weights;            /* and of FP32. */
  /* Optional: [tokens]. Where it is not 0, the token's slots get the id -1 and the weight 0. */
  const uint8_t *is_padding;
  /* Of a reordered layer: [experts, hidden], aligned as weights are. Column i of expert e's w13
   * multiplies column input_order[e][i] of the input. An entry outside [0, hidden) stands for a
   * NaN, and sets MOEGEMM_DEVICE_CLAMPED if its expert has a row. */
  const int32_t *input_order;
} moegemm_layer_args;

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

  /* Gives the same bits on every backend. It needs no plan, and may be captured like a run. */
  moegemm_status (*quantize)(const moegemm_context *context, const moegemm_quantize_args *args,
                             moegemm_error *error);

  /* These four keep the promises of their GEMM counterparts. One graph serves any routing. */
  moegemm_status (*query_layer)(const moegemm_context *context, const moegemm_layer_desc *desc,
                                moegemm_layer_info *info, moegemm_error *error);
  moegemm_status (*plan_layer)(const moegemm_context *context, const moegemm_layer_desc *desc,
                               moegemm_layer_plan **plan, moegemm_error *error);
  moegemm_status (*destroy_layer_plan)(moegemm_layer_plan *plan, moegemm_error *error);
  moegemm_status (*run_layer)(const moegemm_layer_plan *plan, const moegemm_layer_args *args,
                              moegemm_error *error);

  /* From values and scales to packed, and back. Like a run, they only add work to the stream. */
  moegemm_status (*pack_weights)(const moegemm_context *context, const moegemm_pack_args *args,
                                 moegemm_error *error);
  moegemm_status (*unpack_weights)(const moegemm_context *context, const moegemm_pack_args *args,
                                   moegemm_error *error);

  /* Since 1.1. These two are rank_gemm_configs and store_tuning for layers. The ranking has each
   * launch of w13 with the best of w2 for it: pin all else to rank those of w2. */
  moegemm_status (*rank_layer_configs)(const moegemm_context *context,
                                       const moegemm_layer_desc *desc, int32_t rank,
                                       moegemm_layer_config_info *info, int32_t *count,
                                       moegemm_error *error);
  moegemm_status (*store_layer_tuning)(const moegemm_context *context, const char *path,
                                       const moegemm_layer_desc *desc, double us,
                                       moegemm_error *error);
} moegemm_api;

/* The library's one symbol. Returns a static table, or NULL if it does not offer `major`. */
const moegemm_api *moegemm_get_api(int32_t major);
typedef const moegemm_api *(*moegemm_get_api_fn)(int32_t major);

#ifdef __cplusplus
}
#endif

#endif
