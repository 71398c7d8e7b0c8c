/* label.h: a backup's folder, and the file that describes it.
 *
 *   damson.backup               format version and state; once "complete", also PostgreSQL's major
 *                               version, the number of segments, and the point's name and time
 *   coordinator/, segmentN/     base backups, with the WAL up to the point in pg_wal, and each
 *                               tablespace in place of its link */
#ifndef CLI_BACKUP_LABEL_H
#define CLI_BACKUP_LABEL_H

typedef struct {
    int segment_count;
    const char *point;
    const char *time;
} Label;

void label_write_unfinished(const char *folder);
void label_write(const char *folder, const Label *label);

/* Fails unless the backup is complete, and this damson can restore it. */
Label label_read(const char *folder);

#endif
