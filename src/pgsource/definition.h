/*
 * definition.h
 *	  A source table as the source's catalog describes it.
 *
 * Each member stores the definition that its target has followed so far.
 */
#ifndef CDC_DEFINITION_H
#define CDC_DEFINITION_H

#include "pgsource/connection.h"

/* No text here is NULL.  It is empty where there is none. */
typedef struct CdcSourceColumn
{
	int64 attnum;
	const char *name;
	int64 type; /* these two as the stream has them */
	int64 typmod;
	const char *base_schema; /* the type without domains and without its array */
	const char *base_name;
	int64 base_typmod;
	int64 is_array;
	int64 key_place;	 /* from 1; 0 if it is not in the key */
	const char *version; /* changes with its row in the catalog */
	const char *labels;	 /* of an enum, oldest first; or a composite type's attributes */
	const char *missing; /* what the rows from before it was added have, as an array of one */
} CdcSourceColumn;

typedef struct CdcDefinition
{
	int64 id;
	const char *schema;
	const char *name;
	const char *problem; /* why it cannot be followed */
	const char *filter;
	const char *membership; /* changes if it has been out of the publication meanwhile */
	const char *files;		/* "OID:filenode " of the table, or of each partition */
	const char *attached;	/* "OID:xmin " of each partition, with an xmin for each level */
	const char *unsent;		/* generated columns */
	int64 is_partitioned;
	int64 is_published;
	int64 last_attnum;
	int64 last_dropped;
	int64 size;
	List *columns; /* that are sent, in order */
	List *dropped; /* the names of those that the target has kept */
} CdcDefinition;

extern List *cdc_read_definitions(CdcConnection *connection, const char *publication, bool is_ours,
								  int64 only);
extern CdcDefinition *cdc_find_definition(const List *definitions, int64 id);
extern void cdc_check_unaltered(CdcConnection *connection, const CdcDefinition *table);

extern bytea *cdc_pack_definition(const CdcDefinition *table);
extern CdcDefinition *cdc_unpack_definition(const bytea *packed);

extern List *cdc_key_columns(const CdcDefinition *table);
extern CdcSourceColumn *cdc_column_numbered(const CdcDefinition *table, int64 attnum);
extern List *cdc_files_of(const CdcDefinition *table, List **filenodes);
extern char *cdc_table_sql(const CdcDefinition *table);
extern char *cdc_select_sql(const CdcDefinition *table, const char *list, const char *condition);
extern Oid cdc_local_type(const CdcSourceColumn *column, int32 *typmod);
extern Oid cdc_wire_type(const CdcSourceColumn *column, int32 *typmod);

#endif
