/*
 * truncate.h
 *	  The trigger that refuses TRUNCATE of a target.
 */
#ifndef CDC_TRUNCATE_H
#define CDC_TRUNCATE_H

extern void cdc_add_truncate_guard(Oid relid);
extern void cdc_restore_truncate_guard(Oid relid);
extern void cdc_drop_truncate_guard(Oid relid);

#endif
