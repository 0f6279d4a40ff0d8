--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: cdc; Type: SCHEMA; Schema: -; Owner: -
--



--
-- Name: cdc_apply; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS cdc_apply WITH SCHEMA cdc;


--
-- Name: EXTENSION cdc_apply; Type: COMMENT; Schema: -; Owner: -
--

COMMENT ON EXTENSION cdc_apply IS 'apply repeated, late and shuffled change events in version order';


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: bag; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bag (
    n integer
);


--
-- Name: day; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.day (
    id integer NOT NULL,
    city text
);


--
-- Name: days; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.days (
    id integer NOT NULL,
    city text
);


--
-- Name: days_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.days_history (
    id integer NOT NULL,
    city text,
    valid_from date NOT NULL,
    valid_to date,
    valid_from_time timestamp with time zone,
    valid_to_time timestamp with time zone
);


--
-- Name: kinds; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.kinds (
    name text NOT NULL,
    day date NOT NULL,
    flag boolean,
    whole bigint,
    exact numeric,
    single real,
    double double precision,
    local timestamp without time zone,
    instant timestamp with time zone,
    uuid uuid,
    lsn pg_lsn,
    raw bytea,
    doc jsonb,
    list text[]
);


--
-- Name: kinds_landed; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.kinds_landed (
    name text NOT NULL,
    day date NOT NULL,
    flag boolean,
    whole bigint,
    exact numeric,
    single real,
    double double precision,
    local timestamp without time zone,
    instant timestamp with time zone,
    uuid uuid,
    lsn pg_lsn,
    raw bytea,
    doc jsonb,
    list text[],
    changed timestamp with time zone
);


--
-- Name: lines; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.lines (
    id integer NOT NULL,
    kind text,
    day date
);


--
-- Name: orders; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.orders (
    id integer NOT NULL,
    status text,
    amount numeric,
    CONSTRAINT orders_amount_check CHECK ((amount > (0)::numeric))
);


--
-- Name: orders_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.orders_history (
    id integer NOT NULL,
    status text,
    amount numeric,
    valid_from numeric NOT NULL,
    valid_to numeric
);


--
-- Name: parts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.parts (
    id integer NOT NULL,
    name text
);


--
-- Name: shards; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.shards (
    shard text NOT NULL,
    id integer NOT NULL,
    name text
);


--
-- Name: totals; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.totals (
    id integer NOT NULL,
    amount numeric
);


--
-- Data for Name: avro_schemas; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.avro_schemas (subscription, url, schemas) FROM stdin;
\.


--
-- Data for Name: change_log; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.change_log (target_id, number, changed_at, count, keys) FROM stdin;
8	1	2026-12-31 04:05:18.611847+00	1	\\x01010291040400020204
\.


--
-- Data for Name: findings; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.findings (target, source, draft, encoded_key, owner, found_at, key, kind, changed_columns, source_row, target_row, pending, repaired) FROM stdin;
\.


--
-- Data for Name: forgotten; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.forgotten (target_id, key, version) FROM stdin;
6	\\x0165617374009104	\\x01910e
\.


--
-- Data for Name: former_columns; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.former_columns (target, name, until) FROM stdin;
\.


--
-- Data for Name: held_messages; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.held_messages (id, sender, attempts, received_at, held_at, reason, detail, format, message, places_before, target, seq, origin, options, commit_lsn, identity, awaits) FROM stdin;
3	postgres	1	2026-12-31 04:05:18.567518+00	2026-12-31 04:05:18.567518+00	no_route	No target that the sender may write takes source table public.tools. Name one with cdc.register(..., source_table => ...), and call cdc.retry().	wal2json	{"action": "I", "xid": 7, "lsn": "0/18", "schema": "public", "table": "tools", "columns": [{"name": "id", "value": 1}]}	0	\N	\N	\N	\N	48	6275576835136053261	\N
\.


--
-- Data for Name: holds; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.holds (id, target, due, attempts, number, received_at, held_at, reason, detail, event_id, version, op, key, data, old_key, identity, envelope, former_target, owner, message) FROM stdin;
1	public.orders	0	1	1027	2026-12-31 04:05:18.540639+00	2026-12-31 04:05:18.548571+00	constraint	new row for relation "orders" violates check constraint "orders_amount_check". Failing row contains (3, new, -1).	held	60	insert	{"id": 3}	{"id": 3, "amount": -1, "status": "new"}	\N	\\x03000468656c64	\\x01000004030c3630000000	\N	\N	\N
2	public.lines	0	1	5120	2026-12-31 04:05:18.560591+00	2026-12-31 04:05:18.562648+00	constraint	insert or update on table "lines" violates foreign key constraint "lines_kind_day_fkey". Key (kind, day)=(late, 2024-01-01) is not present in table "kinds".	7d444840-9dc0-11d1-b245-5ffdce74fad2	1	insert	{"id": 1}	{"id": 1, "day": "2024-01-01", "kind": "late"}	\N	\\x027d4448409dc011d1b2455ffdce74fad2	\\x01000003020202000000	\N	\N	\N
\.


--
-- Data for Name: journal; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.journal (target_id, upto, entries) FROM stdin;
1	\\xff00	\\x0100009501100191020191140103000566697273740042000201029114080300056669727374110002020201040c6e6577020503008005001201910201913c020300077061727469616c004000020202913c0a0300077061727469616c0e0002020201080c736869707065641401910401916403030009746f6d6273746f6e6500300202030291640c030009746f6d6273746f6e650400020204
7	\\xff00	\\x010000561c010101a1e0d026da880e49b7e29316bb0da2019102010300026231001a001101029102050300026231001c010101a1e0d026da880e49b7e29316bb0da2019104010300026232001a00110102910405030002623200
8	\\xff00	\\x01000090020d00018002b58cd363c00005000030400005088002b58cd363c000000002b58cd363c0000001030d00018002b5b50f12800005000030400005088002b5b50f128000000002b5b50f12800000010317019102018002b58cd363c000050100000000000024000054400205088002b58cd363c000090100000000000024000002b58cd363c0000b0002020201050c4e69636517019104018002b58cd363c000050100000000000024000054400205088002b58cd363c000090100000000000024000002b58cd363c0000b0002020401050c4d65747a17019104018002b5b50f12800005010000000000002c000046420205088002b5b50f12800009010000000000002c000002b5b50f1280000400020204
\.


--
-- Data for Name: kafka_partitions; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.kafka_partitions (subscription, topic, partition, next_offset, end_offset, last_offset, last_hash, seq_base, old_bases) FROM stdin;
\.


--
-- Data for Name: ledger; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.ledger (target_id, upto, entries) FROM stdin;
1	\\xff00	\\x010000540703000468656c641206c862129d0cc5a70008030005666972737414ec7ee59896d2c5a780080a0300077061727469616c142b1cbce7db59c5a780080c030009746f6d6273746f6e65144c41970191c8c5a78008
2	\\xff00	\\x010000170b0300086d6f76656d656e7414d3b1645b89e144498010
3	\\xff00	\\x0100002e22048002b58cd363c00002015a6fc3ab00018002b578b58c6000013cd2ba066a14815f143cd2ba066a14815f8020
4	\\xff00	\\x0100001c11027d4448409dc011d1b2455ffdce74fad2128b45f2caa2d6b61b00
5	\\xff00	\\x0100001d11020000000000000010ec4e9f6374388d77148f9826c408c9c9198030
6	\\xff00	\\x010000480c0300026531fe01656173740014eb8e9472c790e8c280380c0300026532fe016561737400147214242077aee8c280380c0300026533fe01656173740014c97c6df67387e8c28038
7	\\xff00	\\x010000220503000262311490ffbfb44f0842658040050300026232146edabb84845342658040
\.


--
-- Data for Name: log; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.log (pending, target, batch, events, received_at, applied_at, heads, data) FROM stdin;
f	public.orders	1024	4	2026-12-31 04:05:18.540639+00	2026-12-31 04:05:18.550496+00	\\x011100080300056669727374029114040002020212000a0300077061727469616c02913c040002020213000c030009746f6d6273746f6e6502916404000202044100000000	{"{\\"id\\": 1, \\"amount\\": 5, \\"status\\": \\"new\\"}","{\\"id\\": 1, \\"status\\": \\"shipped\\"}","{\\"id\\": 2}","{\\"id\\": 3, \\"amount\\": -1, \\"status\\": \\"new\\"}"}
f	public.totals	2048	1	2026-12-31 04:05:18.541552+00	2026-12-31 04:05:18.551242+00	\\x0111000b0300086d6f76656d656e740291140400020202	{"{\\"id\\": 1, \\"amount\\": 5}"}
t	public.orders	3072	1	2026-12-31 04:05:18.551809+00	\N	\\x0101000a03000770656e64696e670302028c00	{"{\\"id\\": 4, \\"amount\\": 9, \\"status\\": \\"new\\"}"}
f	public.kinds	4096	1	2026-12-31 04:05:18.557819+00	2026-12-31 04:05:18.557819+00	\\x01120000088002b58cd363c0000c00050c5a6fc3ab010306f244	\N
f	public.parts	6144	1	2026-12-31 04:05:18.56847+00	2026-12-31 04:05:18.570033+00	\\x01111111020000000000000010ec4e9f6374388d7705916091208004000202028f9826c408c97bbc	{"{\\"id\\": 1, \\"name\\": \\"bolt\\"}"}
f	public.bag	8192	2	2026-12-31 04:05:18.595771+00	2026-12-31 04:05:18.597+00	\\x01110005030002623102910200110005030002623202910400	{"{\\"n\\": 1}","{\\"n\\": 1}"}
f	public.shards	7168	3	2026-12-31 04:05:18.595747+00	2026-12-31 04:05:18.596529+00	\\x01100005030002653102910a0700050c65617374110005030002653202910c0b00050c65617374010202023100000000	{"{\\"shard\\": \\"east\\"}","{\\"id\\": 1, \\"shard\\": \\"east\\", \\"title\\": \\"kept\\"}"}
f	public.days	10240	2	2026-12-31 04:05:18.608094+00	2026-12-31 04:05:18.608094+00	\\x01120000088002b58cd363c0000400020202120000088002b58cd363c0000400020204	\N
f	public.days	12288	1	2026-12-31 04:05:18.612262+00	2026-12-31 04:05:18.612262+00	\\x01130000088002b5b50f1280000400020204	\N
\.


--
-- Data for Name: notes; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.notes (target, subject, age, expires_at, value) FROM stdin;
-	\\x6308706f7374677265730000000000000007	-852005118566001	2027-01-07 04:05:18.566001+00	\\x0130fa99d0b4c78be55b
public.parts	\\x733a7226757fe671a8	-852005118567427	infinity	\\x010000067075626c69630570617274730000
\.


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.outbox (id, handler, attempts, created_at, run_at, idempotency_id, state, token, due, handover_after, handover_key, key, last_error, context, payload) FROM stdin;
1	1	0	2026-12-31 04:05:18.575006+00	2026-12-31 04:05:18.575006+00	23de94ed-f30b-4d9d-9616-1f1cd4ea68b9	r	\N	2026-12-31 04:05:18.575716+00	\N	\N	user 1	\N	\N	"welcome"
2	1	0	2026-12-31 04:05:18.581241+00	2026-12-31 04:05:18.581241+00	76b9c3c4-4ce9-49d9-80f7-bd57aecb1ebd	b	\N	\N	\N	\N	user 1	\N	\N	"receipt"
\.


--
-- Data for Name: outbox_dedupe; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.outbox_dedupe (id, sent_at, handler, dedupe) FROM stdin;
1	2026-12-31 04:05:18.576231+00	1	welcome 1
\.


--
-- Data for Name: outbox_handlers; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.outbox_handlers (id, max_attempts, lease, backoff, set_at, has_secrets, name, kind, destination, options, topics, on_result, search_path) FROM stdin;
1	5	00:00:30	00:00:01	2026-12-31 04:05:18.570995+00	f	mail	external	\N	{}	{}	\N	"$user", public, pg_temp
\.


--
-- Data for Name: outbox_rights; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.outbox_rights (handler, privilege, role) FROM stdin;
1	o	postgres
\.


--
-- Data for Name: pauses; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.pauses (target, database, paused) FROM stdin;
-	5	f
\.


--
-- Data for Name: reader_list; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.reader_list (target_id, name, owner, place, read_at) FROM stdin;
8	job	postgres	0	2026-12-31 04:05:18.609774+00
\.


--
-- Data for Name: registry; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.registry (target, id, key, version_type, version_declared, version_column, soft_delete, history, history_ignore, sum_columns, ignore_nulls, unversioned, unknown_columns, source_table, retention, apply_every, key_kinds, columns, first_columns, added_columns, inferred_columns, state_table, marks, applied, stale, duplicates, ties, last_apply_at, owner, feed_column, rename, snake_case, exclude, keyless, history_time, text_format, has_readers, last_change, pruned_change) FROM stdin;
public.orders	1	{id}	{numeric}	f	\N	\N	public.orders_history	{}	{}	f	hold	hold	\N	1000 years	00:00:00	n	{id,status,amount}	3	0	{}	\N	\\x02060107	3	0	0	0	2026-12-31 04:05:18.550656+00	postgres	\N	\N	f	{}	f	\N	\N	f	0	0
public.totals	2	{id}	{numeric}	f	\N	\N	\N	{}	{amount}	f	hold	hold	\N	1000 years	00:00:00	n	{id,amount}	2	0	{}	\N	\\x02060103	1	0	0	0	2026-12-31 04:05:18.551257+00	postgres	\N	\N	f	{}	f	\N	\N	f	0	0
public.kinds	3	{name,day}	{"timestamp with time zone"}	f	\N	\N	\N	{}	{}	f	hold	hold	\N	1000 years	00:00:00	st	{name,day,flag,whole,exact,single,double,local,instant,uuid,lsn,raw,doc,list}	14	0	{}	\N	\\x020602ff3f	1	0	0	0	2026-12-31 04:05:18.557845+00	postgres	\N	\N	f	{}	f	\N	\N	f	0	0
public.lines	4	{id}	{}	f	\N	\N	\N	{}	{}	f	hold	hold	\N	1000 years	00:00:00	n	{id,kind,day}	3	0	{}	\N	\\x020600	0	0	0	0	2026-12-31 04:05:18.56278+00	postgres	\N	\N	f	{}	f	\N	\N	f	0	0
public.parts	5	{id}	{numeric,numeric,numeric}	f	\N	\N	\N	{}	{}	f	hold	hold	\N	1000 years	00:00:00	n	{id,name}	2	0	{}	\N	\\x02060103	1	0	0	0	2026-12-31 04:05:18.570057+00	postgres	\N	\N	f	{}	f	\N	\N	f	0	0
public.days	8	{id}	{date}	f	\N	\N	public.days_history	{}	{}	f	hold	hold	\N	1000 years	00:00:00	n	{id,city}	2	0	{}	\N	\\x0206010300000000020105088002b5b50f128000000103	3	0	1	0	2026-12-31 04:05:18.612299+00	postgres	\N	\N	f	{}	f	commit	\N	t	1	0
public.bag	7	{}	{numeric}	f	\N	\N	\N	{}	{}	f	hold	hold	\N	1000 years	00:00:00		{n}	1	0	{}	\N	\\x02060101	2	0	0	0	2026-12-31 04:05:18.597015+00	postgres	\N	\N	f	{}	t	\N	\N	f	0	0
public.shards	6	{shard,id}	{numeric}	f	\N	\N	\N	{}	{}	f	hold	hold	\N	1000 years	00:00:00	sn	{shard,id,name}	3	0	{}	\N	\\x0206010706016561737400000000010002910a050300026531000000000402910e	3	0	0	0	2026-12-31 04:05:18.596545+00	postgres	shard	{"title": "name"}	f	{}	f	\N	\N	f	0	0
\.


--
-- Data for Name: state; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.state (target_id, upto, entries) FROM stdin;
1	\\xff00	\\x0100003b02910242000202913c0a0300077061727469616c01030102911408030005666972737401040291042401030291640c030009746f6d6273746f6e65
2	\\xff00	\\x010000170291022600010291140b0300086d6f76656d656e740101
3	\\xff00	\\x010000290f015a6fc3ab00018002b578b58c6000300002088002b58cd363c00009013cd2ba066a14815f02ff3f
5	\\xff00	\\x0100002002910238000105916091208011020000000000000010ec4e9f6374388d770103
6	\\xff00	\\x010000270801656173740091021a000102910c05030002653201070801656173740091040c010602910e00
8	\\xff00	\\x010000340291022e0005088002b58cd363c0000901000000000000240001030291042a0105088002b5b50f12800009010000000000002c00
\.


--
-- Data for Name: subscription_list; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.subscription_list (id, owner, name, kind, source, schema, patterns, publication, format, history, options, has_secrets, paused, generation, tables_generation, slot, home, system_id, timeline, epoch, "position", source_position, asked, answered, current_as_of, caught_up, verified_at, stopped, failures, error_code, error, error_at, retry_at) FROM stdin;
\.


--
-- Data for Name: subscription_members; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.subscription_members (subscription, number, source_id, source_schema, source_name, target, state, rows_copied, size, pid, failures, retry_at, detail, definition) FROM stdin;
\.


--
-- Data for Name: tallies; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.tallies (last_at, sender, format, kind, messages) FROM stdin;
2026-12-31 04:05:18.565998+00	postgres	wal2json	marker	1
\.


--
-- Data for Name: tasks; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.tasks (kind, target, source, every, owner, search_path, arguments, next_run_at, last_run_at, last_result, failures, error, error_at) FROM stdin;
\.


--
-- Data for Name: waits; Type: TABLE DATA; Schema: cdc; Owner: -
--

COPY cdc.waits (target, key, hold, own) FROM stdin;
public.orders	\\x9106	1	t
public.lines	\\x9102	2	t
public.kinds	\\x016c61746500018002b0d5d4e94000	2	f
\.


--
-- Data for Name: bag; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.bag (n) FROM stdin;
1
1
\.


--
-- Data for Name: day; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.day (id, city) FROM stdin;
1	Nice
\.


--
-- Data for Name: days; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.days (id, city) FROM stdin;
1	Nice
\.


--
-- Data for Name: days_history; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.days_history (id, city, valid_from, valid_to, valid_from_time, valid_to_time) FROM stdin;
1	Nice	2024-03-01	\N	2024-03-01 00:00:00+00	\N
2	Metz	2024-03-01	2024-03-03	2024-03-01 00:00:00+00	2024-03-03 00:00:00+00
\.


--
-- Data for Name: kinds; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.kinds (name, day, flag, whole, exact, single, double, local, instant, uuid, lsn, raw, doc, list) FROM stdin;
Zoë	2024-02-29	t	-300	12.50	0.5	1e+100	2024-02-29 10:00:00	2024-02-29 10:00:00+00	0b5f7a52-6c1e-4d0a-9d52-3f0e8a7c1b44	1/2A	\\x00ff	{"a": null, "b": [1]}	{x,NULL}
\.


--
-- Data for Name: kinds_landed; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.kinds_landed (name, day, flag, whole, exact, single, double, local, instant, uuid, lsn, raw, doc, list, changed) FROM stdin;
Zoë	2024-02-29	t	-300	12.50	0.5	1e+100	2024-02-29 10:00:00	2024-02-29 10:00:00+00	0b5f7a52-6c1e-4d0a-9d52-3f0e8a7c1b44	1/2A	\\x00ff	{"a": null, "b": [1]}	{x,NULL}	2024-03-01 00:00:00+00
\.


--
-- Data for Name: lines; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.lines (id, kind, day) FROM stdin;
\.


--
-- Data for Name: orders; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.orders (id, status, amount) FROM stdin;
1	shipped	5
\.


--
-- Data for Name: orders_history; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.orders_history (id, status, amount, valid_from, valid_to) FROM stdin;
1	new	5	10	30
1	shipped	5	30	\N
\.


--
-- Data for Name: parts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.parts (id, name) FROM stdin;
1	bolt
\.


--
-- Data for Name: shards; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.shards (shard, id, name) FROM stdin;
east	1	kept
\.


--
-- Data for Name: totals; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.totals (id, amount) FROM stdin;
1	5
\.


--
-- Name: holds_id; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.holds_id', 3, true);


--
-- Name: log_batch; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.log_batch', 12288, true);


--
-- Name: outbox_handlers_id; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.outbox_handlers_id', 1, true);


--
-- Name: outbox_id; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.outbox_id', 2, true);


--
-- Name: registry_id; Type: SEQUENCE SET; Schema: cdc; Owner: -
--

SELECT pg_catalog.setval('cdc.registry_id', 8, true);


--
-- Name: days_history days_history_id_valid_from_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.days_history
    ADD CONSTRAINT days_history_id_valid_from_key UNIQUE NULLS NOT DISTINCT (id, valid_from);

ALTER TABLE ONLY public.days_history REPLICA IDENTITY USING INDEX days_history_id_valid_from_key;


--
-- Name: days days_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.days
    ADD CONSTRAINT days_pkey PRIMARY KEY (id);


--
-- Name: kinds kinds_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.kinds
    ADD CONSTRAINT kinds_pkey PRIMARY KEY (name, day);


--
-- Name: lines lines_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (id);


--
-- Name: orders_history orders_history_id_valid_from_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.orders_history
    ADD CONSTRAINT orders_history_id_valid_from_key UNIQUE NULLS NOT DISTINCT (id, valid_from);

ALTER TABLE ONLY public.orders_history REPLICA IDENTITY USING INDEX orders_history_id_valid_from_key;


--
-- Name: orders orders_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);


--
-- Name: parts parts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.parts
    ADD CONSTRAINT parts_pkey PRIMARY KEY (id);


--
-- Name: shards shards_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.shards
    ADD CONSTRAINT shards_pkey PRIMARY KEY (shard, id);


--
-- Name: totals totals_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (id);


--
-- Name: days_history_id_valid_from_time_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX days_history_id_valid_from_time_idx ON public.days_history USING btree (id, valid_from_time);


--
-- Name: bag cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.bag FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.bag DEPENDS ON EXTENSION cdc_apply;

ALTER TABLE public.bag ENABLE ALWAYS TRIGGER cdc_truncate_guard;


--
-- Name: days cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.days FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.days DEPENDS ON EXTENSION cdc_apply;

ALTER TABLE public.days ENABLE ALWAYS TRIGGER cdc_truncate_guard;


--
-- Name: kinds cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.kinds FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.kinds DEPENDS ON EXTENSION cdc_apply;

ALTER TABLE public.kinds ENABLE ALWAYS TRIGGER cdc_truncate_guard;


--
-- Name: lines cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.lines FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.lines DEPENDS ON EXTENSION cdc_apply;

ALTER TABLE public.lines ENABLE ALWAYS TRIGGER cdc_truncate_guard;


--
-- Name: orders cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.orders FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.orders DEPENDS ON EXTENSION cdc_apply;

ALTER TABLE public.orders ENABLE ALWAYS TRIGGER cdc_truncate_guard;


--
-- Name: parts cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.parts FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.parts DEPENDS ON EXTENSION cdc_apply;

ALTER TABLE public.parts ENABLE ALWAYS TRIGGER cdc_truncate_guard;


--
-- Name: shards cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.shards FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.shards DEPENDS ON EXTENSION cdc_apply;

ALTER TABLE public.shards ENABLE ALWAYS TRIGGER cdc_truncate_guard;


--
-- Name: totals cdc_truncate_guard; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER cdc_truncate_guard BEFORE TRUNCATE ON public.totals FOR EACH STATEMENT EXECUTE FUNCTION cdc.truncate_guard();
ALTER TRIGGER cdc_truncate_guard ON public.totals DEPENDS ON EXTENSION cdc_apply;

ALTER TABLE public.totals ENABLE ALWAYS TRIGGER cdc_truncate_guard;


--
-- Name: lines lines_kind_day_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_kind_day_fkey FOREIGN KEY (kind, day) REFERENCES public.kinds(name, day);


--
-- PostgreSQL database dump complete
--


