/* create.h: the definition of a table that fits the files. */
#ifndef LOAD_CREATE_H
#define LOAD_CREATE_H

#include "load/files.h"
#include "load/reader/format.h"
#include "load/session.h"

/* Reads all files to their end, and returns a CREATE TABLE statement. */
const char *create_statement(PGconn *session, const char *sql_name, Files files,
                             Converter converter, const Format *file_format);

#endif
