/* SPDX-License-Identifier: GPL-2.0 */
/* Events as a timeline, in the JSON trace format that Perfetto opens. */
#ifndef HVPMU_TOOL_TIMELINE_H
#define HVPMU_TOOL_TIMELINE_H

#include <json-c/json.h>

void timeline_begin(void);
/* Add an event, as in hvpmu trace --json. Events must come in time order. */
void timeline_add(json_object *event);
void timeline_end(void);

#endif
