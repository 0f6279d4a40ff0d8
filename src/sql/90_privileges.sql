-- ALTER DEFAULT PRIVILEGES must not open up the internal tables.
DO $$
DECLARE
    grant_ record;
BEGIN
    FOR grant_ IN
        SELECT DISTINCT c.oid::regclass AS relation, a.grantee
        FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.relnamespace = 'cdc'::regnamespace AND a.grantee <> c.relowner
          AND obj_description(c.oid, 'pg_class') LIKE 'internal:%'
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', grant_.relation,
                       CASE grant_.grantee WHEN 0 THEN 'PUBLIC' ELSE grant_.grantee::regrole::text END);
    END LOOP;
END $$;
