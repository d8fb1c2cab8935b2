-- The client chose this session's settings, and its role may have defined operators
-- and functions, so nothing here may depend on either.
BEGIN READ ONLY;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL jit = off;
WITH login AS (
  -- A superuser can start as another session_user, and switch back later.
  SELECT oid FROM pg_roles
  WHERE rolname IN (session_user, current_user)
     OR convert_to(rolname::text, 'SQL_ASCII') = decode('{{user}}', 'hex')
), roles AS (
  -- MEMBER covers what SET ROLE reaches, inherited or not.
  SELECT r.*, r.oid IN (SELECT oid FROM login) AS own FROM pg_roles r
  WHERE EXISTS (SELECT FROM login l WHERE pg_has_role(l.oid, r.oid, 'MEMBER'))
), runnable AS (
  -- Only the kinds of function that matter below. An aggregate calls its parts with
  -- its owner's right to run them.
  SELECT unnest(ARRAY[p.oid, aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn]::oid[]) AS oid
  FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid
  WHERE (prosecdef OR prokind = 'a' OR prolang IN (SELECT oid FROM pg_language WHERE lanispl AND NOT lanpltrusted))
    AND EXISTS (SELECT FROM roles r WHERE has_function_privilege(r.oid, p.oid, 'EXECUTE'))
), acls (class, object, part, acl) AS (
  SELECT 'pg_class'::regclass, oid, 0, relacl FROM pg_class
  WHERE relacl IS NOT NULL AND relpersistence <> 't' AND oid <> 'pg_settings'::regclass
  UNION ALL SELECT 'pg_class'::regclass, attrelid, attnum, attacl FROM pg_attribute
  WHERE attacl IS NOT NULL AND NOT attisdropped
    AND (SELECT relpersistence FROM pg_class WHERE oid = attrelid) <> 't'
  UNION ALL SELECT 'pg_namespace'::regclass, oid, 0, nspacl FROM pg_namespace
  UNION ALL SELECT 'pg_database'::regclass, oid, 0, datacl FROM pg_database WHERE datname = current_database()
  UNION ALL SELECT 'pg_largeobject'::regclass, oid, 0, lomacl FROM pg_largeobject_metadata WHERE lomacl IS NOT NULL
  UNION ALL SELECT 'pg_foreign_server'::regclass, oid, 0, srvacl FROM pg_foreign_server
  UNION ALL SELECT 'pg_foreign_data_wrapper'::regclass, oid, 0, fdwacl FROM pg_foreign_data_wrapper
  {{parameters}}
), findings (finding) AS (
  (SELECT CASE WHEN own THEN '' ELSE format('can become %I, which ', rolname) END
       || CASE WHEN rolsuper THEN 'is a superuser' WHEN rolcreaterole THEN 'has CREATEROLE'
               WHEN rolcreatedb THEN 'has CREATEDB' ELSE 'has REPLICATION' END
   FROM roles WHERE rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication ORDER BY own DESC, rolsuper DESC)
  UNION ALL
  SELECT format('owns %s %s', o.type, o.identity)
  FROM (SELECT classid, objid FROM pg_shdepend
        WHERE deptype = 'o' AND refobjid IN (SELECT oid FROM roles)
          AND dbid IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())) OFFSET 0) d,
       pg_identify_object(classid, objid, 0) o
  WHERE o.identity IS NOT NULL AND coalesce(o.schema, '') !~ '^pg_(toast_)?temp'
  UNION ALL
  -- A predefined role that this list does not know counts as one that writes.
  SELECT format('is a member of %I', rolname) FROM roles
  WHERE rolname ~ '^pg_' AND rolname NOT IN ('pg_read_all_data', 'pg_read_all_settings', 'pg_read_all_stats',
    'pg_stat_scan_tables', 'pg_monitor', 'pg_use_reserved_connections')
  UNION ALL
  SELECT format('has ADMIN OPTION on role %s', roleid::regrole) FROM pg_auth_members
  WHERE admin_option AND member IN (SELECT oid FROM roles)
  UNION ALL
  SELECT format('has %s%s on %s%s', privilege_type, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END,
                (SELECT type || ' ' || identity FROM pg_identify_object(class, object, part)),
                CASE WHEN grantee = 0 THEN ' through PUBLIC' END)
  FROM acls, aclexplode(acl)
  WHERE (grantee = 0 OR grantee IN (SELECT oid FROM roles))
    AND (is_grantable OR NOT (privilege_type IN ('SELECT', 'REFERENCES', 'CONNECT', 'TEMPORARY')
                              OR privilege_type = 'USAGE' AND class = 'pg_namespace'::regclass))
  UNION ALL
  -- STABLE guarantees nothing, since such a function may call one that writes. A trigger
  -- function runs for whoever can put it on a temporary table.
  SELECT format('can run the SECURITY DEFINER function %s', p.oid::regprocedure) FROM pg_proc p
  WHERE prosecdef AND prorettype <> 'event_trigger'::regtype AND pronamespace::regnamespace::text !~ '^pg_temp'
    AND p.oid IN (SELECT oid FROM runnable)
    AND (prorettype <> 'trigger'::regtype
         OR EXISTS (SELECT FROM roles r WHERE has_database_privilege(r.oid, current_database(), 'TEMPORARY')))
  UNION ALL
  -- Such a function acts as the server's own account, and can write its files.
  SELECT format('can run the function %s, in the untrusted language %I', p.oid::regprocedure, lanname)
  FROM pg_proc p JOIN pg_language l ON l.oid = prolang
  WHERE lanispl AND NOT lanpltrusted AND p.oid IN (SELECT oid FROM runnable)
  UNION ALL
  -- These are the functions, such as lo_export, that PUBLIC cannot execute by default.
  SELECT format('can run the administrative function %s', p.oid::regprocedure)
  FROM pg_init_privs i JOIN pg_proc p ON i.classoid = 'pg_proc'::regclass AND i.objoid = p.oid
  WHERE provolatile = 'v'
    AND NOT EXISTS (SELECT FROM aclexplode(initprivs) WHERE grantee = 0 OR grantee::regrole::text ~ '^pg_(monitor|read_all_|stat_scan_)')
    AND EXISTS (SELECT FROM roles r WHERE has_function_privilege(r.oid, p.oid, 'EXECUTE'))
  UNION ALL
  SELECT 'can change every large object, since lo_compat_privileges is on'
  WHERE current_setting('lo_compat_privileges')::boolean
)
SELECT coalesce((SELECT finding FROM findings LIMIT 1), 'reads');
ROLLBACK
