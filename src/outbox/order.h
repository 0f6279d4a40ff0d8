/*
 * order.h
 *	  One command at a time for each handler and key, in commit order.
 *
 * A sender waits for the open transaction, if any, that sent the key's last
 * command; so ids ascend in commit order.  Only a key's first command is ever
 * anything but blocked, and whoever removes it makes the next one ready.
 *
 * A sender and a remover never wait for each other.  Whichever comes second sees
 * the other's uncommitted work, and leaves a handover: a row among the due ones
 * that asks a later claim to make the key's first command ready.
 */
#ifndef CDC_OUTBOX_ORDER_H
#define CDC_OUTBOX_ORDER_H

#include "outbox/queue.h"

extern TransactionId cdc_order_append(CdcQueue *queue, CdcCommand *command);
extern void cdc_order_remove(CdcQueue *queue, CdcCommand *command);
extern bool cdc_order_take_over(CdcQueue *queue, CdcCommand *handover);

#endif
