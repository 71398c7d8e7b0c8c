/* commands.h: on a segment, the local command id of each of the coordinator's commands.
 *
 * Every command of the coordinator's transaction gets an id of its own, in the same order, whether
 * or not it has sent anything yet: an outer command may write after the nested ones of a trigger.
 * A request that counts commands itself, as DDL does, leaves a gap. */
#ifndef DAMSON_COMMANDS_H
#define DAMSON_COMMANDS_H

/* Before each request. Gives ids to the commands up to the coordinator's current one. */
void damson_follow_commands(CommandId current);

CommandId damson_local_command(CommandId coordinator);

/* An id in a gap belongs to the command before it. */
CommandId damson_coordinator_command(CommandId local);

#endif
