/*
 * object.c
 *	  Writing the layout that utils/jsonb.h describes, with the names prepared once.
 *
 * JsonbValueToJsonb() would take most of the time where every row differs.
 */
#include "postgres.h"

#include "codec/json.h"
#include "reconcile/object.h"

struct CdcObjectForm
{
	int count;
	int *order;	  /* the place among the caller's of each field */
	Jsonb *nulls; /* an object with these names and no values */
};

CdcObjectForm *
cdc_object_form(const CdcBytes *names, int count)
{
	CdcObjectForm *form = palloc(sizeof(CdcObjectForm));
	JsonbParseState *state = NULL;
	JsonbValue *object;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < count; i++)
	{
		JsonbValue name = cdc_json_string(names[i]);

		pushJsonbValue(&state, WJB_KEY, &name);
		pushJsonbValue(&state, WJB_VALUE, &(JsonbValue){jbvNull});
	}
	object = pushJsonbValue(&state, WJB_END_OBJECT, NULL);
	*form = (CdcObjectForm){count, palloc(sizeof(int) * count), JsonbValueToJsonb(object)};
	for (int i = 0; i < count; i++)
		form->order[i] = (int) object->val.object.pairs[i].order;
	return form;
}

Jsonb *
cdc_object(const CdcObjectForm *form, const JsonbValue *values)
{
	int count = form->count;
	Size start = offsetof(Jsonb, root.children) + sizeof(JEntry) * 2 * count;
	Size end = VARSIZE(form->nulls);
	Size most = end;
	JEntry type;
	Jsonb *object;

	for (int i = 0; i < count; i++)
		most += cdc_json_payload(&values[i], &type).len + ALIGNOF_INT;
	if (most > JENTRY_OFFLENMASK)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("a row that differs is too large for jsonb"),
				 errhint("Leave its largest columns out of the argument columns.")));
	object = memcpy(palloc(most), form->nulls, end);

	for (int i = 0; i < count; i++)
	{
		CdcBytes content = cdc_json_payload(&values[form->order[i]], &type);
		Size before = end;

		while ((type == JENTRY_ISNUMERIC || type == JENTRY_ISCONTAINER) && end != INTALIGN(end))
			((char *) object)[end++] = 0;
		if (content.len > 0)
			memcpy((char *) object + end, content.data, content.len);
		end += content.len;
		if ((count + i) % JB_OFFSET_STRIDE == 0)
			object->root.children[count + i] = type | JENTRY_HAS_OFF | (end - start);
		else
			object->root.children[count + i] = type | (end - before);
	}
	SET_VARSIZE(object, end);
	return object;
}
