/* survey.h: chooses the types of a new table, from every value of its files. A type is chosen only
 * if it keeps all that was written: 007 and +4930123 stay text. */
#ifndef READER_SURVEY_H
#define READER_SURVEY_H

#include "reader.h"

/* What a column's values have shown so far. It starts as zeros. */
typedef struct {
    unsigned ruled_out;
    bool has_value;
    bool has_fraction;
    bool needs_numeric;
    int scale; /* of the first number */
    bool scales_differ;
    int whole_digits;
    bool has_time;
    bool has_zone;
    bool lacks_zone;
} Findings;

typedef struct {
    char text[32];
} TypeName;

/* Reads to the end, passing over bad rows. `findings` has an entry for each column. */
bool survey_rows(Reader *reader, Findings *findings, Problem *problem);

TypeName survey_type(const Findings *findings);

#endif
