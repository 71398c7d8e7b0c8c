/* format_version.h: the refusal of a stored format that this release does not know.
 *
 * docs/formats.md lists the formats. */
#ifndef DAMSON_FORMAT_VERSION_H
#define DAMSON_FORMAT_VERSION_H

#define DAMSON_FORMAT_HINT "Install the release of Damson that wrote it."

/* Raises 0A000 unless `found` is `known`. `what` is a noun phrase, such as "a row mark". */
static inline void damson_check_format(const char *what, int found, int known)
{
    if (unlikely(found != known))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("%s has unknown format version %d", what, found),
                errdetail("This release reads version %d.", known), errhint(DAMSON_FORMAT_HINT));
}

#endif
