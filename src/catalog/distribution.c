/*
 * distribution.c
 *	  Reads the catalog of Citus.  Without Citus, this costs one cache lookup.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "nodes/primnodes.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "catalog/distribution.h"

/* The columns of pg_dist_partition. */
enum
{
	P_LOGICALRELID = 1,
	P_PARTMETHOD,
	P_PARTKEY,
	P_COLOCATIONID,
	P_REPMODEL
};

static Oid
catalog_relation(const char *name)
{
	return get_relname_relid(name, PG_CATALOG_NAMESPACE);
}

bool
cdc_has_citus(void)
{
	return OidIsValid(catalog_relation("pg_dist_partition"));
}

static CdcDistribution
read_row(HeapTuple tuple, TupleDesc desc)
{
	CdcDistribution distribution = {CDC_LEGACY};
	bool isnull;
	char method = DatumGetChar(heap_getattr(tuple, P_PARTMETHOD, desc, &isnull));
	char replication = DatumGetChar(heap_getattr(tuple, P_REPMODEL, desc, &isnull));

	distribution.colocation = DatumGetInt32(heap_getattr(tuple, P_COLOCATIONID, desc, &isnull));
	if (method == 'h' && replication == 's')
	{
		char *column = TextDatumGetCString(heap_getattr(tuple, P_PARTKEY, desc, &isnull));

		distribution.kind = CDC_BY_HASH;
		distribution.column = castNode(Var, stringToNode(column))->varattno;
	}
	else if (method == 'n' && replication == 't')
		distribution.kind = CDC_REFERENCE;
	else if (method == 'n')
		distribution.kind = distribution.colocation != 0 ? CDC_SINGLE_SHARD : CDC_MANAGED_LOCAL;
	return distribution;
}

/* Any lock that writes to the table keeps the answer true. */
CdcDistribution
cdc_distribution(Oid relid)
{
	CdcDistribution distribution = {CDC_NOT_DISTRIBUTED};
	ScanKeyData key;
	Relation catalog;
	SysScanDesc scan;
	HeapTuple tuple;

	if (!cdc_has_citus())
		return distribution;
	catalog = table_open(catalog_relation("pg_dist_partition"), AccessShareLock);
	ScanKeyInit(&key, P_LOGICALRELID, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, catalog_relation("pg_dist_partition_logical_relid_index"),
							  true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		distribution = read_row(tuple, RelationGetDescr(catalog));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return distribution;
}

static bool
is_coordinator(void)
{
	Relation catalog = table_open(catalog_relation("pg_dist_local_group"), AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple = systable_getnext(scan);
	bool isnull;
	bool result = !HeapTupleIsValid(tuple) ||
				  DatumGetInt32(heap_getattr(tuple, 1, RelationGetDescr(catalog), &isnull)) == 0;

	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return result;
}

static bool
has_deferred_constraint(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		if (rel->trigdesc->triggers[i].tginitdeferred)
			return true;
	}
	return false;
}

/* Whether Citus can find the shard from a list of values. */
static bool
can_route_by(Oid type)
{
	return type != BOOLOID && getBaseType(type) == type && OidIsValid(get_array_type(type));
}

static void
refuse(Relation rel, const char *why, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("Citus table \"%s\" cannot be a target", RelationGetRelationName(rel)),
			 errdetail_internal("%s", why),
			 errhint("%s", hint)));
}

/* Refuses the Citus tables on which the law could not be kept. */
void
cdc_check_distribution(Relation rel)
{
	Oid relid = RelationGetRelid(rel);
	CdcDistribution distribution = cdc_distribution(relid);

	if (distribution.kind == CDC_NOT_DISTRIBUTED)
		return;
	if (!is_coordinator())
		refuse(rel, "This node is a worker, and the record of events is on the coordinator.",
			   "Send events to the coordinator.");
	if (distribution.kind == CDC_LEGACY)
		refuse(rel, "Citus cannot lock rows of a table that has replicated, range or append shards.",
			   "Distribute it by hash, with citus.shard_replication_factor = 1.");
	if (distribution.kind == CDC_BY_HASH && !can_route_by(get_atttype(relid, distribution.column)))
		refuse(rel, "Its distribution column is a boolean, an array or a domain.", "Distribute it by another column.");
	if (has_deferred_constraint(rel))
		refuse(rel, "A constraint that is checked at commit would let one event fail all the others.",
			   "Make its constraints INITIALLY IMMEDIATE.");
	if (check_enable_rls(relid, rel->rd_rel->relowner, true) == RLS_ENABLED)
		refuse(rel, "A row that is hidden from its owner could not be told from a missing one.",
			   "Use ALTER TABLE ... NO FORCE ROW LEVEL SECURITY.");
}

/*
 * Values travel as text.  And after using several connections to one worker,
 * Citus refuses to change a reference table that the shards refer to.
 */
void
cdc_scope_for_citus(CdcScope *scope)
{
	cdc_scope_pin_formats(scope);
	cdc_scope_set(scope, "citus.multi_shard_modify_mode", "sequential");
}
