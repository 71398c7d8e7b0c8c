/* name.h: the name of a prepared transaction.
 *
 * A stored format: damson1_<system identifier>_<xid>_<run>, in hexadecimal. It needs no quoting. */
#ifndef DAMSON_NAME_H
#define DAMSON_NAME_H

typedef struct {
    uint64 system;
    uint64 xid;
    uint64 run;
} DamsonName;

/* On the coordinator. Assigns an xid. */
NameData damson_name_transaction(void);

bool damson_parse_name(const char *text, DamsonName *name);

/* On the coordinator. Also false for another coordinator's. */
bool damson_parse_own_name(const char *text, DamsonName *name);

#endif
