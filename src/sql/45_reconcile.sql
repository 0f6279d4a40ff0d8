
-- Reconciliation.

CREATE FUNCTION reconcile(
    target      regclass,
    source      regclass,
    repair      boolean = false,
    columns     text = NULL,
    filter      text = NULL,
    max_repairs bigint = 10000)
RETURNS TABLE (key jsonb, kind text, changed_columns text[], source_row jsonb, target_row jsonb,
               pending boolean, repaired boolean)
AS 'MODULE_PATHNAME', 'cdc_reconcile' LANGUAGE C ROWS 100;
COMMENT ON FUNCTION reconcile IS 'find the rows in which a table differs from its source, and repair them';
