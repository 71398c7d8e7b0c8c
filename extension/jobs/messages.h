/* messages.h: carries a runner's notices and errors to the submitter's client, through the job's
 * row. They are kept as PostgreSQL sends them to a client, each after its length. */
#ifndef DAMSON_JOB_MESSAGES_H
#define DAMSON_JOB_MESSAGES_H

#include "lib/stringinfo.h"

/* In a runner. From now on, what a client would get is collected. */
void damson_collect_messages(void);

/* Marks and forgets, to drop what came in between. */
int damson_notice_mark(void);
void damson_forget_notices_from(int mark);

/* Each appends what was collected. Notices past a limit are dropped. */
void damson_take_notices(StringInfo out);
void damson_take_error(StringInfo out);

/* In the submitter. Raises them all, from the cursor on. An error does not return. */
void damson_raise_messages(StringInfo messages);

/* Of the first. */
int damson_message_code(const StringInfoData *messages);

#endif
