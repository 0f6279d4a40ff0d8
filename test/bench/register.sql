-- Makes bench.orders a target, so that no variant is timed doing it.
CREATE EXTENSION IF NOT EXISTS cdc_apply;
SELECT cdc.register('bench.orders');
