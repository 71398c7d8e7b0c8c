/* regex.h: the common kinds of PostgreSQL's regular expressions, matched in linear time.
 *
 * A pattern becomes an automaton with a state for each byte that it names, 64 at most, so a set of
 * states is one word. A match is the leftmost and then the longest. It is shared out as PostgreSQL
 * does it: the top level is cut into *pieces* before and after each part that captures, and each
 * piece in turn takes as much as leaves the rest a match.
 *
 * Ownership: a regex lives in its arena.
 * Threads:   any may match at once. */
#ifndef DM_REGEX_H
#define DM_REGEX_H

#include "vector/vector.h"

#define DM_REGEX_STATES 64
#define DM_REGEX_GROUPS 10 /* the whole match, and the nine that a replacement can name */

typedef enum { DM_REGEX_CASELESS = 1, DM_REGEX_GLOBAL = 2 } DmRegexFlag;

typedef uint64_t DmStates;

typedef struct {
    DmStates first; /* those that can take its first byte */
    DmStates last;
    bool may_be_empty;
} DmRegexPart;

typedef struct {
    DmRegexPart part;
    DmStates states;
    DmRegexPart rest; /* all the pieces after it */
    uint32_t group;   /* that captures exactly this piece, or 0 */
} DmRegexPiece;

typedef struct {
    DmStates by_byte[256];
    DmStates after[DM_REGEX_STATES];
    DmStates before[DM_REGEX_STATES];
    DmRegexPart whole;
    DmRegexPiece pieces[2 * DM_REGEX_GROUPS];
    uint32_t piece_count;
    uint32_t group_count;
    uint32_t known_groups; /* a bit for each whose extent a match gives */
    bool starts_text;
    bool ends_text;
    bool uses_locale; /* so it is right for ASCII text only */
} DmRegex;

/* NULL for any pattern that it does not cover, and so for every invalid one. */
const DmRegex *dm_regex_compile(const DmString *pattern, bool is_caseless, DmArena *arena);

/* Whether each backslash in a replacement names a backslash, or a group that is known. */
bool dm_regex_can_substitute(const DmRegex *regex, const DmString *replacement);

#endif
