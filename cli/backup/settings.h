/* settings.h: the configuration of a restored node. */
#ifndef CLI_BACKUP_SETTINGS_H
#define CLI_BACKUP_SETTINGS_H

#include "cluster.h"

/* Turns off the settings that name the original's files, addresses, standbys or archive, and adds
 * those of a node that "damson start" runs. The others stay. */
void settings_adopt(const Node *node);

#endif
