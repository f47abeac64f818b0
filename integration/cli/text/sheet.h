/* Splits delimited text into records and cells, with quotes as spreadsheets write them. */
#ifndef CLI_TEXT_SHEET_H
#define CLI_TEXT_SHEET_H

#include "text/console.h"

/* The text is rewritten in place, and cells point into it. */
struct sheet {
  char *rest;
  char delimiter; /* A space stands for any run of blanks. */
  int line;       /* Where `rest` is, from 1. */
};

/* Reads the next cell, without its quotes and the spaces around it, and sets *last if it ends its
 * record. Fails on a quote that is not closed, or is followed by more text. */
bool read_cell(struct sheet *sheet, char **cell, bool *last, struct failure *failure);

void skip_line(struct sheet *sheet);

#endif
