/*
 * untangle.h
 *	  The last resort for events that fail one by one.
 */
#ifndef CDC_UNTANGLE_H
#define CDC_UNTANGLE_H

#include "engine/session.h"

extern bool cdc_untangle(CdcSession *session, CdcSpool *failures);

#endif
