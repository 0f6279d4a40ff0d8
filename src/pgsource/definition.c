/*
 * definition.c
 *	  Reading definitions from the source, and their stored form.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "common/text.h"
#include "pgsource/definition.h"

#define DEFINITION_FORMAT 1

/* The fields of a struct, in the order of the query and of the stored form. */
typedef struct Field
{
	Size offset;
	bool is_text;
} Field;

#define NUMBER(type, field) \
	{ \
		offsetof(type, field), false \
	}
#define TEXT(type, field) \
	{ \
		offsetof(type, field), true \
	}

static const Field table_fields[] = {
	NUMBER(CdcDefinition, id),
	TEXT(CdcDefinition, schema),
	TEXT(CdcDefinition, name),
	TEXT(CdcDefinition, problem),
	TEXT(CdcDefinition, filter),
	TEXT(CdcDefinition, membership),
	TEXT(CdcDefinition, files),
	TEXT(CdcDefinition, attached),
	TEXT(CdcDefinition, unsent),
	NUMBER(CdcDefinition, is_partitioned),
	NUMBER(CdcDefinition, is_published),
	NUMBER(CdcDefinition, last_attnum),
	NUMBER(CdcDefinition, last_dropped),
	NUMBER(CdcDefinition, size),
};

static const Field column_fields[] = {
	NUMBER(CdcSourceColumn, attnum),
	TEXT(CdcSourceColumn, name),
	NUMBER(CdcSourceColumn, type),
	NUMBER(CdcSourceColumn, typmod),
	TEXT(CdcSourceColumn, base_schema),
	TEXT(CdcSourceColumn, base_name),
	NUMBER(CdcSourceColumn, base_typmod),
	NUMBER(CdcSourceColumn, is_array),
	NUMBER(CdcSourceColumn, key_place),
	TEXT(CdcSourceColumn, version),
	TEXT(CdcSourceColumn, labels),
	TEXT(CdcSourceColumn, missing),
};

/*
 * One row for each column that is sent, with its table's fields.  A table counts as one
 * with its partitions, unless a publication of the user's has only some of them.
 */
static const char definitions_query[] =
	"WITH RECURSIVE given AS (SELECT %s::name AS publication, %s AS is_ours, %lld::oid AS only), "
	"tree (root, id, attached) AS ("
	"  SELECT oid, oid, '' FROM pg_class "
	"  WHERE relkind IN ('r', 'p') AND oid >= 16384 AND relpersistence <> 't' "
	"  UNION ALL SELECT root, inhrelid, attached || ':' || i.xmin::text "
	"  FROM tree JOIN pg_class p ON p.oid = id AND p.relkind = 'p' JOIN pg_inherits i ON inhparent = id), "
	"listed AS MATERIALIZED (SELECT c.oid, attnames, rowfilter FROM given "
	"  JOIN pg_publication_tables p ON pubname = publication JOIN pg_namespace n ON nspname = schemaname "
	"  JOIN pg_class c ON (relnamespace, relname) = (n.oid, tablename)), "
	"leaves AS MATERIALIZED (SELECT root, min(id) AS first, "
	"    sum(greatest(relpages * 8192::bigint, pg_stat_get_live_tuples(id) * 100, 8192)) AS size, "
	"    string_agg(id || ':' || relfilenode || ' ', '' ORDER BY id) AS files, "
	"    string_agg(id || attached || ' ', '' ORDER BY id) AS attached, "
	"    array_agg(DISTINCT relreplident) AS identities, "
	"    bool_and(relpersistence = 'p' AND relkind = 'r') AS is_logged, "
	"    bool_and(l.oid IS NOT NULL AND rowfilter IS NULL) AS all_listed "
	"  FROM tree JOIN pg_class c ON c.oid = id AND relkind <> 'p' LEFT JOIN listed l ON l.oid = id GROUP BY 1), "
	"whole AS (SELECT root FROM leaves JOIN pg_class c ON c.oid = root AND relkind = 'p' AND NOT relispartition "
	"  WHERE all_listed), "
	"tables AS MATERIALIZED (SELECT c.oid, nspname, relname, relkind, relnatts, relowner, "
	"    coalesce(first, c.oid) AS first, size, files, attached, is_logged, rowfilter, is_ours, "
	"    coalesce(l.attnames, (SELECT attnames FROM listed WHERE oid = first)) AS attnames, "
	"    l.oid IS NOT NULL OR NOT is_ours AS is_published, "
	"    coalesce(identities, ARRAY[relreplident]) AS identities, "
	"    (SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index WHERE indrelid = c.oid AND indimmediate "
	"       AND indisvalid AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END "
	"       AND coalesce(identities, ARRAY[relreplident]) <@ "
	"           CASE relreplident WHEN 'i' THEN '{i,f}' ELSE '{d,f}' END::\"char\"[]) AS key, "
	"    (SELECT concat_ws(' ', p.xmin, r.oid) FROM pg_publication p LEFT JOIN pg_publication_rel r "
	"     ON (prpubid, prrelid) = (p.oid, c.oid) WHERE pubname = publication) AS membership "
	"  FROM given, pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
	"  LEFT JOIN leaves ON root = c.oid LEFT JOIN listed l ON l.oid = c.oid "
	"  WHERE relkind IN ('r', 'p') AND c.oid >= 16384 AND relpersistence <> 't' AND given.only IN (0, c.oid) "
	"    AND nspname NOT IN ('information_schema', 'cdc') "
	"    AND CASE WHEN is_ours THEN NOT relispartition AND NOT EXISTS (SELECT FROM pg_depend "
	"               WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e')) "
	"             ELSE c.oid IN (TABLE whole) OR l.oid IS NOT NULL "
	"               AND c.oid NOT IN (SELECT id FROM tree JOIN whole USING (root)) END), "
	"columns AS MATERIALIZED (SELECT t.oid, attnum, attname, atttypid, atttypmod, a.xmin::text AS version, "
	"    attisdropped, attgenerated <> '' AS is_generated, "
	"    NOT attisdropped AND coalesce(attname = ANY (attnames), true) AND (attgenerated = '' OR "
	"      attnames IS NOT NULL AND current_setting('server_version_num')::int >= 180000) AS is_sent "
	"  FROM tables t JOIN pg_attribute a ON attrelid = t.oid AND attnum > 0), "
	"steps (type, base, typmod, is_array, depth) AS ("
	"  SELECT DISTINCT atttypid, atttypid, -1, false, 0 FROM columns "
	"  UNION ALL SELECT type, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, "
	"    greatest(typmod, typtypmod), is_array OR typtype <> 'd', depth + 1 "
	"  FROM steps JOIN pg_type t ON t.oid = base "
	"  WHERE typtype = 'd' OR NOT is_array AND t.oid = (SELECT typarray FROM pg_type WHERE oid = t.typelem)), "
	"bases AS MATERIALIZED (SELECT DISTINCT ON (type) type, nspname, typname, typmod, is_array, "
	"    coalesce((SELECT string_agg(quote_literal(enumlabel), '' ORDER BY oid) FROM pg_enum WHERE enumtypid = base), "
	"      (SELECT array_agg(attnum ORDER BY attnum)::text FROM pg_attribute "
	"       WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)) AS labels "
	"  FROM steps JOIN pg_type t ON t.oid = base JOIN pg_namespace n ON n.oid = typnamespace "
	"  ORDER BY type, depth DESC), "
	"summaries AS (SELECT oid, max(attnum) FILTER (WHERE attisdropped) AS last_dropped, "
	"    array_agg(attnum) FILTER (WHERE is_sent) AS sent, "
	"    string_agg(quote_ident(attname), ', ') "
	"      FILTER (WHERE is_generated AND NOT is_sent AND NOT attisdropped) AS unsent "
	"  FROM columns GROUP BY 1) "
	"SELECT t.oid, t.nspname, relname, "
	"  CASE WHEN NOT is_logged THEN 'It is unlogged, or has a partition that is unlogged or foreign.' "
	"       WHEN NOT coalesce(key <@ sent, false) AND identities <> '{f}' THEN "
	"         'It has no key that the source can send. Give it a primary key that is not deferrable, "
	"or REPLICA IDENTITY FULL, and the same to its partitions.' "
	"       WHEN sent IS NULL THEN 'It has no columns.' "
	"       WHEN NOT (SELECT bool_and(has_column_privilege(t.oid, n, 'SELECT')) FROM unnest(sent) n) "
	"         THEN 'The user mapping''s role may not read it.' "
	"       WHEN is_ours AND NOT is_published AND NOT pg_has_role(relowner, 'USAGE') THEN "
	"         'Only its owner may publish it. "
	"Make the user mapping''s role a member of that role, or give a publication.' "
	"  END, rowfilter, membership, files, attached, unsent, (relkind = 'p')::int, is_published::int, "
	"  relnatts, last_dropped, size, "
	"  attnum, attname, atttypid, atttypmod, b.nspname, typname, greatest(atttypmod, typmod), is_array::int, "
	"  CASE WHEN key <@ sent THEN array_position(key, attnum) END, version, labels, "
	"  (SELECT attmissingval::text FROM pg_attribute WHERE (attrelid, attname) = (first, c.attname)) "
	"FROM tables t LEFT JOIN summaries USING (oid) "
	"LEFT JOIN (columns c JOIN bases b ON type = atttypid) ON c.oid = t.oid AND is_sent "
	"ORDER BY t.oid, attnum";

static void *
read_fields(const PGresult *result, int row, int first, const Field *fields, int count, Size size)
{
	char *filled = palloc0(size);

	for (int i = 0; i < count; i++)
	{
		if (fields[i].is_text)
			*(char **) (filled +
						fields[i].offset) = pstrdup(cdc_result_value(result, row, first + i));
		else
			*(int64 *) (filled + fields[i].offset) = cdc_result_number(result, row, first + i);
	}
	return filled;
}

/* Of the publication's tables, or of all that could be added to ours.  "only" is an OID, or 0. */
List *
cdc_read_definitions(CdcConnection *connection, const char *publication, bool is_ours, int64 only)
{
	PGresult *result = cdc_queryf(connection, definitions_query, quote_literal_cstr(publication),
								  is_ours ? "true" : "false", (long long) only);
	CdcDefinition *table = NULL;
	List *tables = NIL;

	for (int row = 0; row < PQntuples(result); row++)
	{
		if (table == NULL || table->id != cdc_result_number(result, row, 0))
		{
			table = read_fields(result, row, 0, table_fields, lengthof(table_fields),
								sizeof(CdcDefinition));
			tables = lappend(tables, table);
		}
		if (cdc_result_text(result, row, lengthof(table_fields)) != NULL)
			table->columns = lappend(table->columns,
									 read_fields(result, row, lengthof(table_fields), column_fields,
												 lengthof(column_fields), sizeof(CdcSourceColumn)));
	}
	return tables;
}

static int
compare_ids(const void *id, const void *cell)
{
	int64 other = ((CdcDefinition *) lfirst((const ListCell *) cell))->id;

	return (*(const int64 *) id > other) - (*(const int64 *) id < other);
}

/* Among those that were read together.  NULL if it is not there. */
CdcDefinition *
cdc_find_definition(const List *definitions, int64 id)
{
	const ListCell *cell = definitions ? bsearch(&id, definitions->elements, definitions->length,
												 sizeof(ListCell), compare_ids) :
										 NULL;

	return cell ? lfirst(cell) : NULL;
}

/*
 * For a transaction that is about to read the table.  One that has been rewritten since the
 * snapshot would look empty, and names are looked up in the catalog as it is now.
 */
void
cdc_check_unaltered(CdcConnection *connection, const CdcDefinition *table)
{
	char *name = quote_literal_cstr(quote_qualified_identifier(table->schema, table->name));
	PGresult *result;

	(void) cdc_queryf(connection, "SELECT FROM %s LIMIT 0", cdc_table_sql(table));
	result = cdc_queryf(
		connection,
		"SELECT %s::regclass::oid, "
		"  CASE WHEN %d = 0 THEN %s::regclass::oid || ':' || pg_relation_filenode(%s) || ' ' ELSE "
		"    (SELECT string_agg(relid::oid || ':' || pg_relation_filenode(relid) || ' ', '' ORDER BY relid::oid) "
		"     FROM pg_partition_tree(%s) WHERE isleaf) END, "
		"  (SELECT bool_and((pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum))"
		"    .object_names[3] = attname) "
		"   FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped)",
		name, (int) table->is_partitioned, name, name, name, name);
	if (cdc_result_number(result, 0, 0) != table->id ||
		strcmp(cdc_result_value(result, 0, 1), table->files) != 0 || !cdc_result_flag(result, 0, 2))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("table %s.%s was altered at the source just as it was to be read", table->schema, table->name),
				 errhint("Try again.")));
}

static void
put_fields(StringInfo buf, const void *from, const Field *fields, int count)
{
	for (int i = 0; i < count; i++)
	{
		const char *field = (const char *) from + fields[i].offset;

		if (fields[i].is_text)
			cdc_put_bytes(buf, cdc_string_bytes(*(char *const *) field));
		else
			cdc_put_varint(buf, *(const int64 *) field);
	}
}

static void *
get_fields(CdcBytes *in, const Field *fields, int count, Size size)
{
	char *filled = palloc0(size);

	for (int i = 0; i < count; i++)
	{
		if (fields[i].is_text)
			*(char **) (filled + fields[i].offset) = cdc_bytes_string(cdc_get_bytes(in));
		else
			*(int64 *) (filled + fields[i].offset) = (int64) cdc_get_varint(in);
	}
	return filled;
}

/* The size is left out, since it changes all the time. */
bytea *
cdc_pack_definition(const CdcDefinition *table)
{
	StringInfoData buf = cdc_small_buffer();
	ListCell *cell;

	cdc_put_byte(&buf, DEFINITION_FORMAT);
	put_fields(&buf, table, table_fields, lengthof(table_fields) - 1);
	cdc_put_varint(&buf, list_length(table->columns));
	foreach(cell, table->columns)
		put_fields(&buf, lfirst(cell), column_fields, lengthof(column_fields));
	foreach(cell, table->dropped)
		cdc_put_bytes(&buf, cdc_string_bytes(lfirst(cell)));
	return DatumGetByteaP(cdc_bytes_datum(cdc_buffer_bytes(&buf)));
}

/* NULL for NULL. */
CdcDefinition *
cdc_unpack_definition(const bytea *packed)
{
	CdcDefinition *table;
	CdcBytes in;

	if (packed == NULL)
		return NULL;
	in = cdc_datum_bytes(PointerGetDatum(packed));
	cdc_check_format(&in, DEFINITION_FORMAT);
	table = get_fields(&in, table_fields, lengthof(table_fields) - 1, sizeof(CdcDefinition));
	for (uint64 count = cdc_get_varint(&in); count > 0; count--)
		table->columns = lappend(table->columns,
								 get_fields(&in, column_fields, lengthof(column_fields),
											sizeof(CdcSourceColumn)));
	while (in.len > 0)
		table->dropped = lappend(table->dropped, cdc_bytes_string(cdc_get_bytes(&in)));
	return table;
}

static int
compare_key_places(const ListCell *a, const ListCell *b)
{
	return (int) (((CdcSourceColumn *) lfirst(a))->key_place -
				  ((CdcSourceColumn *) lfirst(b))->key_place);
}

/* In the key's order.  A table that has none is taken as keyless. */
List *
cdc_key_columns(const CdcDefinition *table)
{
	List *key = NIL;
	ListCell *cell;

	foreach(cell, table->columns)
	{
		if (((CdcSourceColumn *) lfirst(cell))->key_place > 0)
			key = lappend(key, lfirst(cell));
	}
	list_sort(key, compare_key_places);
	return key;
}

/* NULL if there is none. */
CdcSourceColumn *
cdc_column_numbered(const CdcDefinition *table, int64 attnum)
{
	ListCell *cell;

	foreach(cell, table->columns)
	{
		if (((CdcSourceColumn *) lfirst(cell))->attnum == attnum)
			return lfirst(cell);
	}
	return NULL;
}

/* The OIDs of the table or of its partitions, and their filenodes too if they are wanted. */
List *
cdc_files_of(const CdcDefinition *table, List **filenodes)
{
	CdcBytes rest = cdc_string_bytes(table->files);
	List *relations = NIL;

	while (rest.len > 0)
	{
		Oid filenode;

		relations = lappend_oid(relations, atooid(cdc_bytes_string(cdc_bytes_split(&rest, ':'))));
		filenode = atooid(cdc_bytes_string(cdc_bytes_split(&rest, ' ')));
		if (filenodes != NULL)
			*filenodes = lappend_oid(*filenodes, filenode);
	}
	return relations;
}

/* Tables that inherit from it are members of their own. */
char *
cdc_table_sql(const CdcDefinition *table)
{
	return psprintf("%s%s", table->is_partitioned ? "" : "ONLY ",
					quote_qualified_identifier(table->schema, table->name));
}

/* For the source, which is the only place where its filter runs.  The condition may be NULL. */
char *
cdc_select_sql(const CdcDefinition *table, const char *list, const char *condition)
{
	return psprintf("SELECT %s FROM %s WHERE (%s) AND %s", list, cdc_table_sql(table),
					table->filter[0] != '\0' ? table->filter : "true", condition ? condition : "true");
}

/* A type such as regclass names something that is not here. */
static bool
is_usable_type(Oid type, const char *name)
{
	return OidIsValid(type) && get_typtype(type) != TYPTYPE_PSEUDO &&
		   get_typtype(type) != TYPTYPE_DOMAIN &&
		   !(type < FirstGenbkiObjectId &&
			 (strncmp(name, "reg", 3) == 0 || strcmp(name, "aclitem") == 0 ||
			  (strncmp(name, "pg_", 3) == 0 && type != LSNOID)));
}

/* The type for the target's column: the one of the same name, or else text. */
Oid
cdc_local_type(const CdcSourceColumn *column, int32 *typmod)
{
	Oid schema = get_namespace_oid(column->base_schema, true);
	Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(column->base_name),
							   ObjectIdGetDatum(schema));

	*typmod = (int32) column->base_typmod;
	if (!is_usable_type(type, column->base_name) ||
		(column->is_array && !OidIsValid(get_array_type(type))))
	{
		*typmod = -1;
		type = TEXTOID;
	}
	return column->is_array ? get_array_type(type) : type;
}

/* The type to read its values as.  Only the engine runs the code of types that are not built in. */
Oid
cdc_wire_type(const CdcSourceColumn *column, int32 *typmod)
{
	Oid type = cdc_local_type(column, typmod);

	if (type < FirstGenbkiObjectId)
		return type;
	*typmod = -1;
	return TEXTOID;
}
