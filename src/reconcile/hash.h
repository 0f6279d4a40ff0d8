/*
 * hash.h
 *	  SQL that hashes rows alike on two servers, from what postgres_fdw will send.
 */
#ifndef CDC_HASH_H
#define CDC_HASH_H

#include "reconcile/pairing.h"

extern char *cdc_hash_sql(const CdcPairing *pairing, CdcWhich which, int first, int end,
						  uint64 seed);

#endif
