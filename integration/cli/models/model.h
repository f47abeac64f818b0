/* A model's expert layer, from a preset or a Hugging Face config.json. */
#ifndef CLI_MODELS_MODEL_H
#define CLI_MODELS_MODEL_H

#include "options.h"
#include "text/json.h"

struct model {
  char name[48];
  struct layer_case layer; /* Whole, and without tokens. */
  /* The weights and their blocks, and the input group or 16-bit type, that the runtimes' adapters
   * would run it with. Zeros are the defaults. */
  struct operand_format format;
  bool keeps_blocks;           /* A rank's blocks are not refined to fit its share. */
  struct failure format_fault; /* Empty, or why moegemm cannot run its checkpoint's format. */
};

extern const struct recipe GPT_OSS;

/* `text` is a preset's name, or else the path of a config.json or of its folder. */
bool find_model(const char *option, const char *text, struct model *model, struct failure *failure);
const char *preset_names(void); /* With commas and spaces between them. */

bool read_model_config(const char *path, struct model *model, struct failure *failure);

/* `expert_dtype` is the model's own, or empty. */
bool read_quantization(yyjson_val *config, const char *expert_dtype, struct model *model,
                       struct failure *failure);

/* ---- What one rank runs of it (rank.c) ---- */

/* Fills an empty list with the layer of --model at each count of --tokens, and completes the
 * options' format from the model's. */
bool add_model_cases(struct options *options, struct case_list *list, struct failure *failure);

#endif
