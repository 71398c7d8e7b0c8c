/* options.h: the flags of "damson load". */
#ifndef LOAD_OPTIONS_H
#define LOAD_OPTIONS_H

#include "load/reader/format.h"

typedef struct {
    Format format;
    const char *encoding; /* PostgreSQL's name, or NULL if the files need no conversion */
    bool creates;
    int reject_limit;
    const char *rejects_path;
} LoadOptions;

/* False if the word is no such flag. Leaves *word at the last word that it used. */
bool load_take_option(char ***word, LoadOptions *options);

#endif
